// Package threshold runs the protocols of package protocol, with proofs, over a network of your own.
// Each party makes the same blocking calls in the same order. examples/toolkit is a whole program.
//
// All members call [NewKey] once. Any threshold of them then open a [Session], in which they make
// evaluation keys, encrypt their inputs, refresh and release. Between those calls, each computes by
// itself with an [Evaluator]. Proofs cover exact arithmetic only, so the scheme is BFV.
//
// # What the package ensures
//
// Fewer than a threshold of members may do anything, and so may the network.
//   - Every call is a new attempt, with a fresh nonce from each participant.
//   - Every message is signed together with a hash of the session so far, which
//     includes each call's arguments. So parties whose views differ stop at the next message.
//   - All commit to their shares or inputs before any is revealed, and Shamir shares are masked.
//   - A call returns an outcome only after this party has verified every other's proof.
//   - A party refreshes and releases only what it has computed itself, from verified inputs and with verified evaluation
//     keys. No call takes a peer's [Ciphertext] or [EvaluationKeys], with which that peer could extract the key.
//   - Deals and results are encrypted for their receivers, under keys that serve once.
//   - Flooded shares are counted, and the count is saved before they are made.
//
// # What the caller must ensure
//
//   - Approval. Release only the result of a computation that this party agrees to.
//     A release opens every slot, and nothing limits the values that a party encrypts.
//   - Identities. Get [Config.Members] by a channel that you trust, and keep [Config.Identity] secret.
//   - Storage. Load only the latest bytes that [Config.Save] got, and into one Key at a time.
//   - Retries. Give each call a deadline, since a party that fails tells nobody. A cheater can make
//     a call fail at some parties only, and after it has read its own result. So a repeated
//     computation on new inputs is a second release, which needs its own approval.
//
// docs/proofs.md has the mathematics. Nobody outside the project has reviewed it, or this package.
package threshold
