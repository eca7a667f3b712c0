package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata/mirror"
)

func newMirrorConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mirror-config URL",
		Short: "Print the configuration that makes nodes pull through a server",
		Long: `Print Harvester's containerd-registry Setting, RKE2's registries.yaml or containerd's
hosts.toml for the server at URL. It applies nothing and contacts nothing.
Changing the Setting can restart RKE2 on every node.`,
		Example: "  kubectl get settings.harvesterhci.io containerd-registry -o yaml |\n" +
			"    isotool mirror-config http://10.0.0.5:8080 --merge - >registry.yaml",
		Args: cli.NeedArgs(1, "URL"),
	}
	var m mirror.Mirror
	output, client, flags := cli.AddOutputFlag(cmd), addClientFlags(cmd), cmd.Flags()
	format := cli.AddChoiceFlag(cmd, "format", "what to print", string(mirror.Setting), string(mirror.RegistriesYAML), string(mirror.HostsTOML))
	merge := flags.String("merge", "", "add to the configuration in `FILE`, or - for stdin")
	flags.StringSliceVar(&m.Origins, "origin", mirror.HarvesterOrigins(), "mirror this registry `HOST`, or * for all")
	flags.StringVar(&m.Prefix, "prefix", "", "the `PREFIX` that the images were pushed under")
	flags.BoolVar(&m.InsecureSkipVerify, "insecure-skip-verify", false, "make nodes accept any certificate from the server")
	flags.Lookup("ca-file").Usage = "the path, on the nodes, of the `FILE` with the server's CA"
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *merge == "-" && client.PasswordFile == "-" {
			return cli.WrongUsage(errors.New("--merge and --password-file cannot both read stdin"))
		}
		m.URL, m.NodeCAFile = args[0], client.CAFile
		if m.Username, m.Password, err = client.Credentials(cmd); err != nil {
			return err
		}
		var existing string
		if *merge != "" {
			if existing, err = cli.ReadExact(cmd, *merge, mirror.MaxExistingSize); err != nil {
				return err
			}
			// What a failed kubectl leaves must not pass for an empty Setting.
			if strings.TrimSpace(existing) == "" {
				return fmt.Errorf("--merge %s: it is empty; check the command that wrote it, or leave out --merge", *merge)
			}
		}
		// A file with one of the two standard names says what it is.
		if name := filepath.Base(*merge); !flags.Changed("format") && (name == string(mirror.RegistriesYAML) || name == string(mirror.HostsTOML)) {
			*format = name
		}
		config, err := m.Render(mirror.Format(*format), existing)
		if errors.Is(err, mirror.ErrInvalid) {
			return cli.WrongUsage(err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", *merge, err)
		}
		for _, warning := range config.Warnings {
			cmd.PrintErrln("Warning:", cli.Printable(warning))
		}
		if *merge == "" && config.Format == mirror.Setting {
			cmd.PrintErrln("To merge, pass the present Setting with --merge.")
		}
		if *output == cli.JSON {
			return cli.PrintResult(cmd, *output, config, nil)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), config.Content)
		return err
	}
	return cmd
}
