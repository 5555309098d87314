// Package tfhe computes on encrypted bits and 4-bit values: gates, functions by
// programmable bootstrapping, and look-ups in tables of up to 16 bits. It is
// experimental: the scheme is the usual one, but the making of its collective
// key has no published proof.
//
// A [Program] describes a computation on one record. It needs no key and no
// backend, tracks the noise of every value, and refreshes or refuses whatever
// would fail more often than 2^-128. An [Evaluator] runs it on any number of
// records, layer by layer, and gives the same bits on every backend.
//
// Under a collective key, results are released by [Evaluator.Squash] and package protocol.
package tfhe
