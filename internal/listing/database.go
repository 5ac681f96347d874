package listing

import "strings"

// Sidecars are the endings of the files that are part of a SQLite database.
var Sidecars = [...]string{"-wal", "-journal"}

// SharedMemory ends the name of a database's index of its log, which is never saved.
const SharedMemory = "-shm"

// DatabaseOf returns the name of the database that a file of this name would be
// part of, which for most names is the name itself.
func DatabaseOf(name string) string {
	for _, ending := range Sidecars {
		if database, found := strings.CutSuffix(name, ending); found {
			return database
		}
	}
	return name
}

// DatabaseFor returns the database in directory n that a name is part of, or nil.
func (n *Node) DatabaseFor(name string) *Node {
	if database := n.Child(DatabaseOf(name)); database != nil && database.Flags&Database != 0 {
		return database
	}
	return nil
}
