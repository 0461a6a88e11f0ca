package abi

// A Compression is a way to compress the layers of an image. All the layers of one image have the same.
type Compression string

// The compressions that stackbuild writes.
const (
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)
