package main

import (
	"context"
	"strings"
)

var peers = []*contender{
	tarballPeer("gzip", "gzip"),
	tarballPeer("zstd", "zstd -T0"),
	{
		name:     "bundle",
		label:    "git bundle (source only)",
		programs: []string{"git", "curl"},
		firstSave: script(`
			commit
			git bundle create --quiet "$STATE/bundle" HEAD
			s3 base.bundle --upload-file "$STATE/bundle"`),
		turn: script(`
			commit
			git bundle create --quiet "$STATE/bundle" HEAD~1..HEAD
			s3 "turn-$RANDOM$RANDOM.bundle" --upload-file "$STATE/bundle"`),
		restore: script(`
			s3 base.bundle --output "$STATE/bundle"
			git clone --quiet "$STATE/bundle" .`),
	},
	{
		name:      "restic",
		label:     "restic",
		programs:  []string{"restic"},
		initStore: restic("init"),
		firstSave: restic("backup", "--no-scan", "."),
		turn:      restic("backup", "--no-scan", "."),
		restore:   restic("restore", "--no-lock", "latest", "--target", "."),
		onlyReads: true,
	},
	{
		name:     "squashfs",
		label:    "squashfs, 8 ranges",
		programs: []string{"mksquashfs", "unsquashfs", "curl"},
		firstSave: script(`
			mksquashfs . "$STATE/image" -comp zstd -Xcompression-level 3 -no-xattrs -quiet -no-progress
			s3 image --upload-file "$STATE/image"
			wc -c <"$STATE/image" >"$STATE/size"`),
		// It is told the image's size, which spares it a request. dd only
		// seeks, so that curl writes each range straight into place.
		restore: script(`
			read -r size <"$ORIGIN_STATE/size"
			part=$(((size + 7) / 8))
			fetch() {
				dd bs=1 seek="$1" count=0 conv=notrunc status=none
				s3 image --range "$1-$(($1 + part - 1))"
			}
			for ((start = 0; start < size; start += part)); do
				spawn fetch "$start" 1<>"$STATE/image"
			done
			join
			unsquashfs -quiet -no-progress -no-xattrs -force -dest . "$STATE/image"`),
		onlyReads: true,
	},
	floor,
}

// tarballPeer is the design that Cairn replaces: source travels as a tarball of
// .git, and dependencies as another that a turn leaves alone.
func tarballPeer(name, compressor string) *contender {
	functions := strings.ReplaceAll(`
		upload() {
			tar -c -I 'COMPRESSOR' -f "$STATE/$1.tar" "$1"
			s3 "$1.tar" --upload-file "$STATE/$1.tar"
		}
		download() { s3 "$1.tar" | tar -x -I 'COMPRESSOR' --no-same-owner; }
	`, "COMPRESSOR", compressor)
	return &contender{
		name:     name,
		label:    "tarball, " + name,
		programs: []string{"git", "tar", "curl", name},
		firstSave: script(functions + `
			spawn upload node_modules
			commit
			upload .git
			join`),
		turn: script(functions + `
			commit
			upload .git`),
		restore: script(functions + `
			spawn download node_modules
			download .git
			git reset --quiet --hard
			join`),
		rollback: script(functions + `
			git read-tree -u --reset HEAD~1
			git commit --quiet --no-verify --message rollback
			upload .git`),
		read: script(functions + `
			cd "$(mktemp -d "$STATE/read-XXXXXX")"
			download .git
			git log --graph --decorate --max-count=50 --format='%H %P %an %at %s'
			git diff HEAD~1 HEAD`),
		fork: script(`
			again() {
				s3 "$1.tar" --output "$STATE/fork$1.tar"
				s3 "fork-$$/$1.tar" --upload-file "$STATE/fork$1.tar"
			}
			spawn again node_modules
			again .git
			join`),
		turnsStandAlone: true,
	}
}

// prelude is what every peer's script can call. Like Cairn, s3 neither hashes
// the body for the signature nor waits for 100 Continue.
const prelude = `
	s3() {
		curl --disable --silent --show-error --fail --noproxy '*' --expect100-timeout 0.001 \
			--aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
			--header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$BUCKET_URL/$1" "${@:2}"
	}
	commit() { git add --all; git commit --quiet --no-verify --allow-empty --message turn; }
	spawned=()
	spawn() { "$@" & spawned+=($!); }
	join() { for pid in "${spawned[@]}"; do wait "$pid"; done; }
`

func script(text string) step {
	return func(ctx context.Context, m *machine) ([]byte, error) { return m.run(ctx, bash(prelude+text)...) }
}

// restic gets more connections than its default of 5, as each one is capped.
func restic(args ...string) step {
	return func(ctx context.Context, m *machine) ([]byte, error) {
		return m.run(ctx, append([]string{"restic", "--quiet", "--option", "s3.connections=8"}, args...)...)
	}
}
