package cli

import "github.com/spf13/cobra"

// addCommands adds every command, under the heading that help lists it by.
func (a *app) addCommands(root *cobra.Command) {
	add := func(heading string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: heading, Title: heading + ":"})
		for _, command := range commands {
			command.GroupID = heading
		}
		root.AddCommand(commands...)
	}
	add("Save and restore", a.checkpoint(), a.restore(), a.status(), a.run(), a.wait(), a.hook(), a.release())
	add("Read history", a.log(), a.show(), a.diff(), a.ls(), a.cat(), a.ui())
	add("Move through history", a.rollback(), a.revert(), a.undo(), a.merge(), a.branch(), a.tag(), a.publish())
	add("Copy", a.snapshot(), a.fork(), a.export(), a.importCommand(), a.move())
	add("Care for a store", a.workspaces(), a.du(), a.gc(), a.policy(), a.purge(), a.delete(), a.verify(), a.key(), a.doctor())
	add("Run a fleet", a.serve(), a.token(), a.mode(), a.parity())
	root.AddCommand(a.version())
}
