package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// reads is what a checkpoint says that it read from the workspace.
type reads struct {
	Files *int      `json:"files_read"`
	Bytes *byteSize `json:"bytes_read"`
}

func measureResume(ctx context.Context, l *lab, out *table) error {
	m, err := l.savedMachine(ctx, cairn, l.endpoint(loopback))
	if err != nil {
		return err
	}
	var (
		took       timings
		mostFiles  int
		read, edit byteSize
	)
	for range l.repeats {
		err := m.onNewMachine(m.endpoint, func(fresh *machine) error {
			if _, err := cairn.restore(ctx, fresh); err != nil {
				return err
			}
			edited, err := fresh.editor.edit(fresh.dir)
			if err != nil {
				return err
			}
			elapsed, did, err := timedCheckpoint(ctx, fresh)
			if err == nil {
				took, mostFiles = append(took, elapsed), max(mostFiles, *did.Files)
				read, edit = read+*did.Bytes, edit+byteSize(edited)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	out.add("time, on loopback", took, "", verdict{})
	out.add("files read, at most", mostFiles, "", verdict{fmt.Sprintf("only the %d edited", filesPerTurn), mostFiles <= filesPerTurn})
	out.add("bytes read, mean", read/byteSize(l.repeats), fmt.Sprintf("%.2fx the edited files", float64(read)/float64(edit)), verdict{})
	return nil
}

func timedCheckpoint(ctx context.Context, m *machine) (took time.Duration, did reads, err error) {
	var output []byte
	took, err = m.timed(ctx, func(ctx context.Context, m *machine) (_ []byte, err error) {
		output, err = cairn.turn(ctx, m)
		return output, err
	})
	if err == nil && (json.Unmarshal(output, &did) != nil || did.Files == nil || did.Bytes == nil) {
		err = fmt.Errorf("the checkpoint did not report files_read and bytes_read: %s", output)
	}
	return took, did, err
}
