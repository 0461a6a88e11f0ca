package layer

import (
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"io"
)

// FormatRecordHash returns the sum of a SHA-256 as a wheel's RECORD writes it.
func FormatRecordHash(digest hash.Hash) string {
	return "sha256=" + base64.RawURLEncoding.EncodeToString(digest.Sum(nil))
}

// RecordHash returns the hash of a file, in the form of [FormatRecordHash].
func (e Entry) RecordHash() (string, error) {
	if e.recordHash != "" {
		return e.recordHash, nil
	}
	digest := sha256.New()
	// io.Discard reads through a shared buffer, where a copy to the digest would allocate one for each file.
	_, err := io.Copy(io.Discard, io.TeeReader(e.Open(), digest))
	return FormatRecordHash(digest), err
}

// PutHashedFile is like [Tree.PutFile], for a file whose [Entry.RecordHash] will be needed. It saves reading it again.
func (t *Tree) PutHashedFile(name string, mode int64, content io.Reader) error {
	digest := sha256.New()
	entry, err := t.Spool(mode, io.TeeReader(content, digest))
	if err != nil {
		return err
	}
	entry.recordHash = FormatRecordHash(digest)
	t.Put(name, entry)
	return nil
}
