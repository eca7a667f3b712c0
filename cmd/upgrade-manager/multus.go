package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

const (
	multusSkipFile = "var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip"
	// multusSkipMark tells our file from one that an administrator put there.
	multusSkipMark = "# Created by upgrade-manager for the length of an upgrade.\n"
)

// newMultusSkipCommand is a chore for the controller's Jobs, whose image has no shell.
func newMultusSkipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "multus-skip create|remove",
		Short:     "Keep RKE2 from redeploying Multus on this node, or let it again",
		Hidden:    true,
		ValidArgs: []string{"create", "remove"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	hostRoot := cmd.Flags().String("host-root", "/host", "where the node's root is mounted")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		path := filepath.Join(*hostRoot, multusSkipFile)
		content, err := os.ReadFile(path)
		switch {
		case args[0] == "create" && errors.Is(err, fs.ErrNotExist):
			err = os.WriteFile(path, []byte(multusSkipMark), 0o600)
		case args[0] == "remove" && string(content) == multusSkipMark:
			err = os.Remove(path)
		}
		// Only servers have the directory.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	return cmd
}
