package gitview

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// DefaultThreshold is the size above which any source file is an LFS pointer.
const DefaultThreshold = 5 << 20

// MaxPointer is a size that no LFS pointer reaches.
const MaxPointer = 1024

const pointerStart = "version https://git-lfs.github.com/spec/v1\n"

// IsLarge reports whether a rule puts a source file in LFS: the project's own
// attributes, its size or its ending. None holds for an empty file, as git-lfs
// passes those through.
func IsLarge(name string, size, threshold int64, byAttributes bool) bool {
	if size == 0 || isReadByGit(name) && !byAttributes {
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

// NeedsPointer reports whether the view shows a pointer for a file that starts with head.
// It never does for a pointer, or for a file that git itself reads.
func NeedsPointer(file *listing.Node, head []byte) bool {
	return file.Flags&listing.Large != 0 && !isReadByGit(file.Name) && !IsPointer(head, file.Size)
}

func isReadByGit(name string) bool {
	return name == attributesFile || name == ".gitignore" || name == ".gitmodules" || name == ".lfsconfig"
}

// IsPointer reports whether a file that starts with head is an LFS pointer
// already, as in a checkout that skipped its large files.
func IsPointer(head []byte, size int64) bool {
	return size < MaxPointer && bytes.HasPrefix(head, []byte(pointerStart))
}

// Pointer returns the LFS pointer that stands for a file.
func Pointer(file *listing.Node) []byte {
	return fmt.Appendf(nil, "%soid sha256:%s\nsize %d\n", pointerStart, file.Hash, file.Size)
}

var pointerFields = regexp.MustCompile(`\A[^\n]*\noid sha256:([0-9a-f]{64})\nsize ([0-9]{1,15})\n\z`)

// ParsePointer reads a blob, if it is an LFS pointer.
func ParsePointer(blob []byte) (id wire.Hash, size int64, is bool) {
	fields := pointerFields.FindSubmatch(blob)
	if fields == nil || !IsPointer(blob, int64(len(blob))) {
		return id, 0, false
	}
	size, _ = strconv.ParseInt(string(fields[2]), 10, 64)
	return id, size, id.UnmarshalText(fields[1]) == nil
}

// LFSPath is where git-lfs keeps an object in a repository.
func LFSPath(id wire.Hash) string {
	name := id.String()
	return "lfs/objects/" + name[:2] + "/" + name[2:4] + "/" + name
}
