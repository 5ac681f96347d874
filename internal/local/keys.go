package local

// KeysFile returns where the workspace's newest key object is kept, so that a turn need not ask for it.
func (f *Folder) KeysFile() string { return f.path("keys") }
