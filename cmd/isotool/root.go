package main

import (
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

const rootHelp = `isotool reads a Harvester ISO without mounting it, serves it as an upgrade
repository and an OCI registry, and loads and cleans up a node's images.

A SOURCE is an ISO file, a block device, an unpacked or mounted ISO directory,
or the http(s) URL of an ISO.

Exit codes: 0 done, 1 could not do it, 2 wrong usage, 3 the answer is no.`

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "isotool",
		Short:   "Read, serve and preload a Harvester ISO",
		Long:    rootHelp,
		Version: cli.Version(version),
	}
	cli.AddLogFlags(root)

	addGroup(root, "Read an ISO:", newInspectCommand(), newImagesCommand(), newLsCommand(), newCatCommand(), newExtractCommand())

	addGroup(root, "Serve it:", newServeCommand(), newCacheCommand())

	addGroup(root, "Plan an upgrade:", newCheckCommand(), newDiffCommand())

	addGroup(root, "On a node:", nodeCommands()...)

	addGroup(root, "Carry it to an air-gapped site:", newFetchCommand(), newPullCommand(), newVerifyCommand(), newMirrorConfigCommand(), newPushCommand(), newExportCommand())

	root.AddCommand(newVersionCommand())
	cli.Advise(root, advice)
	return root
}

func addGroup(root *cobra.Command, title string, verbs ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, verb := range verbs {
		verb.GroupID = title
		root.AddCommand(verb)
	}
}
