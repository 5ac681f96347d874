// Package sealed encrypts workspaces. It wraps a store, so that the layers above see
// only plain names, sizes and bytes. docs/encryption.md gives the stored format.
//
// A workspace's data keys are its ring, which lies under <workspace>/keys/, encrypted
// with age to the users' keys. The invariants:
//
//   - Nothing is written to a workspace until its first key object exists. That object
//     is create-only, and says for good whether the workspace is encrypted.
//   - Key object N+1 is create-only too, and has every data key of N. Only then is N
//     emptied, and its name is never freed. So no key is lost, whoever races or dies.
//   - Nothing is sealed with a data key that the store has not held.
//   - Each write of an object has a key of its own, from a random salt, so no nonce
//     is used twice however often a name is written.
package sealed
