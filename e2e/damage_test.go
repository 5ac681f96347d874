package e2e

import "testing"

func TestWipedStoreIsNotWrittenToBlindly(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.checkpoint()
	m.sh(`rm -r "$CAIRN_STORE"/*`)
	wantContains(t, m.fails("HISTORY_MISSING", "checkpoint"), "--forget")
	m.write("large.bin", noise(1, 3<<20))
	unsaved := m.tree()
	for _, command := range []string{"checkpoint", "restore", "log"} {
		m.fails("HISTORY_MISSING", command)
	}
	wantEqual(t, "bytes in the store", m.bytesIn(m.store), 0)
	m.wantTree(unsaved)

	wantEqual(t, "number", m.checkpoint("--forget").Number, 1)
	m.cold().wantTree(unsaved)
}

func TestStoreThatStartedOverIsNotMistakenForTheOldOne(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo old >f")
	m.checkpoint()
	m.sh(`rm -r "$CAIRN_STORE"/*`)
	newcomer := m.machine("echo new >f")
	newcomer.checkpoint()
	m.fails("HISTORY_MISSING", "restore")
	m.cold(m.restore("--forget").SavedTo).wantOutput("cat f", "old")
	m.wantTree(newcomer.tree())
}

func TestUnmountedStoreIsAnOutage(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.checkpoint()
	m.sh(`mv "$CAIRN_STORE" ../away; echo 2 >f`)
	m.checkpointExits(exitNotDurable)
	wantContains(t, m.machine("").fails("STORE_ERROR", "restore"), m.store)
	m.sh(`test ! -e "$CAIRN_STORE"; mv ../away "$CAIRN_STORE"`)
	m.wantRoundTrip()
}

func TestDamagedPackChangesNothingOnDisk(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"missing":     `rm "$pack"`,
		"cut short":   `dd if=/dev/null of="$pack" bs=1 seek=100000`,
		"overwritten": `echo damage | dd of="$pack" bs=1 seek=100000 conv=notrunc`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("echo 1 >f")
			m.write("large.bin", noise(1, 3<<20))
			m.checkpoint()
			m.sh("rm large.bin; echo 2 >f")
			m.checkpoint()
			before := m.tree()
			m.sh(`pack=$(ls -S "$CAIRN_STORE"/shop/packs/* | head -1); chmod u+w "$pack"; ` + damage)
			wantContains(t, m.fails("CORRUPT", "restore", "1"), "packs/", "cairn verify")
			m.wantTree(before)
			wantContains(t, m.fails("CORRUPT", "verify"), "packs/")
			wantEqual(t, "created", m.checkpoint().Created, false)
		})
	}
}
