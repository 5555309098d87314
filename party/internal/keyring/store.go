// Package keyring keeps what a node must never lose or leak: its share of
// each keyset, its mask keys, and its count of flooded shares. It knows
// nothing of the network; package runs fills it.
package keyring

// Store is the node's durable storage. Every write is atomic, and has reached
// the disk when the call returns. Methods may be called concurrently. Keys and
// names hold only lower-case letters, digits, '-' and '.'; keys also '/'.
// A backup must hold all records and all secrets.
type Store interface {
	// Record returns the record under key, or nil if there is none.
	Record(key string) ([]byte, error)
	// RecordKeys lists the keys that begin with prefix.
	RecordKeys(prefix string) ([]string, error)
	// PutRecords writes all the records or none. A nil value deletes.
	PutRecords(records map[string][]byte) error

	// Secret returns a secret. If it is missing or damaged, the error names
	// its file and the way to recover.
	Secret(name string) ([]byte, error)
	// PutSecret stores a secret of up to some megabytes, encrypted.
	PutSecret(name string, secret []byte) error
	// DeleteSecret erases a secret. Erasing one that is absent succeeds.
	DeleteSecret(name string) error
}
