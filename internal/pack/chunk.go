package pack

import (
	"errors"
	"io"

	chunkers "github.com/PlakarKorp/go-cdc-chunkers"
	_ "github.com/PlakarKorp/go-cdc-chunkers/chunkers/fastcdc" // registers the algorithm
)

const (
	// MaxWhole is the largest file that is stored as one piece.
	MaxWhole = 256 << 10
	// MaxChunk is the largest piece of a file.
	MaxChunk = 512 << 10
)

// Chunker cuts large files where their content says, so that an edit changes
// only the chunks around it. Readers do not depend on the cut points, but
// moving them would make every large file upload again.
type Chunker struct {
	cuts *chunkers.Chunker
}

// Split calls emit with each chunk of r. A chunk is valid only during the call.
func (c *Chunker) Split(r io.Reader, emit func(chunk []byte) error) error {
	if c.cuts == nil {
		sizes := chunkers.ChunkerOpts{MinSize: 96 << 10, NormalSize: 128 << 10, MaxSize: MaxChunk}
		c.cuts = must(chunkers.NewChunkerBuffer("fastcdc-v1.0.0", r, &sizes, make([]byte, 4*MaxChunk)))
	}
	c.cuts.Reset(r)
	for {
		chunk, err := c.cuts.Next()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(chunk) > 0 {
			if err := emit(chunk); err != nil {
				return err
			}
		}
		if err != nil {
			return nil
		}
	}
}
