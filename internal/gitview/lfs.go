package gitview

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// DefaultThreshold is the size above which any source file is an LFS pointer.
const DefaultThreshold = 5 << 20

const (
	pointerStart = "version https://git-lfs.github.com/spec/v1\n"
	maxPointer   = 1024

	attributesFile = ".gitattributes"
	blockStart     = "# cairn: large files (generated)\n"
	blockEnd       = "# cairn: end\n"
)

// IsLarge reports whether a source file belongs in LFS. The project's own
// attributes may say so, as may its size or its ending. An empty file never
// does, as git-lfs passes those through, nor one that git itself reads.
func IsLarge(name string, size, threshold int64, byAttributes bool) bool {
	if size == 0 || isReadByGit(name) {
		return false
	}
	if byAttributes || size > threshold {
		return true
	}
	switch strings.ToLower(path.Ext(name)) {
	case ".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".heic", ".bmp", ".tif", ".tiff", ".psd",
		".mp3", ".wav", ".flac", ".ogg", ".m4a", ".aac", ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".glb", ".fbx",
		".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".iso", ".dmg",
		".safetensors", ".gguf", ".onnx", ".pt", ".ckpt", ".h5", ".tflite", ".npz":
		return true
	}
	return false
}

func isReadByGit(name string) bool {
	return name == attributesFile || name == ".gitignore" || name == ".gitmodules" || name == ".lfsconfig"
}

// IsPointer reports whether a file that starts with head is an LFS pointer
// already, as in a checkout that skipped its large files.
func IsPointer(head []byte, size int64) bool {
	return size < maxPointer && bytes.HasPrefix(head, []byte(pointerStart))
}

// Pointer returns the LFS pointer that stands for a file.
func Pointer(file *listing.Node) []byte {
	return fmt.Appendf(nil, "%soid sha256:%s\nsize %d\n", pointerStart, file.Hash, file.Size)
}

// attributeBlock returns the lines that mark a directory's pointers, or nothing.
// They go last in that directory's own attributes file, where no other line can
// override them.
func attributeBlock(dir *listing.Node) []byte {
	var block []byte
	for _, child := range dir.Children {
		if child.Flags&listing.Pointer != 0 && Shows(child) {
			block = append(block, gitrules.AttributePattern(child.Name)+" filter=lfs diff=lfs merge=lfs -text\n"...)
		}
	}
	if block == nil {
		return nil
	}
	return append(append([]byte(blockStart), block...), blockEnd...)
}

// StripAttributes takes the view's lines out of an attributes file, and reports whether
// the project has that file itself. Lines that were added after them stay.
func StripAttributes(lines []byte) (own []byte, exists bool) {
	before, rest, started := bytes.Cut(lines, []byte(blockStart))
	_, after, ended := bytes.Cut(rest, []byte(blockEnd))
	if !started || !ended || len(before) > 0 && before[len(before)-1] != '\n' {
		return lines, true
	}
	if len(after) == 0 || bytes.HasSuffix(before, []byte("\n\n")) {
		own = bytes.TrimSuffix(before, []byte("\n"))
	} else {
		own = before
	}
	return slices.Concat(own, after), len(before)+len(after) > 0
}
