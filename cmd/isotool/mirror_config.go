package main

import (
	"errors"
	"fmt"
	"io"
	"os"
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
With --merge it keeps what the configuration means, and lists its changes on stderr.
Changing the Setting can restart RKE2 on every node.`,
		Example: "  kubectl get settings.harvesterhci.io containerd-registry -o yaml |\n" +
			"    isotool mirror-config http://10.0.0.5:8080 --merge - >registry.yaml",
		Args: cli.NeedArgs(1, "URL"),
	}
	var m mirror.Mirror
	output, client, flags := cli.AddOutputFlag(cmd), addClientFlags(cmd), cmd.Flags()
	format := cli.AddChoiceFlag(cmd, "format", "what to print", string(mirror.Setting), string(mirror.RegistriesYAML), string(mirror.HostsTOML))
	merge := flags.String("merge", "", "add to the configuration in `FILE`, or - for stdin")
	credentials := flags.String("credentials", "", "give the Setting's hidden passwords again, from Harvester's Secret or a registries.yaml in `FILE`")
	origins := flags.StringSlice("origin", mirror.HarvesterOrigins(), "mirror this registry `HOST`, or * for all")
	flags.StringVar(&m.Prefix, "prefix", "", "the `PREFIX` that the images were pushed under")
	flags.BoolVar(&m.InsecureSkipVerify, "insecure-skip-verify", false, "make nodes accept any certificate from the server")
	flags.Lookup("ca-file").Usage = "the path, on the nodes, of the `FILE` with the server's CA"
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := checkMergeInputs(*merge, *credentials, client.PasswordFile); err != nil {
			return cli.WrongUsage(err)
		}
		if flags.Changed("origin") {
			if err := checkOrigins(*origins); err != nil {
				return cli.WrongUsage(err)
			}
			m.Origins = *origins
		}
		if *credentials != "" {
			if m.Credentials, err = readCredentials(cmd, *credentials); err != nil {
				return err
			}
		}
		m.URL, m.NodeCAFile = args[0], client.CAFile
		if m.Username, m.Password, err = client.Credentials(cmd); err != nil {
			return err
		}
		var existing string
		if flags.Changed("merge") && *merge == "" {
			return cli.WrongUsage(errors.New("--merge is empty; give it a file, or leave it out"))
		} else if *merge != "" {
			if existing, err = readMerged(cmd, *merge); err != nil {
				return err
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
		explainConfig(cmd, config, *merge)
		if *output == cli.JSON {
			return cli.PrintResult(cmd, *output, config, nil)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), config.Content)
		return err
	}
	return cmd
}

func checkMergeInputs(merge, credentials, passwordFile string) error {
	if credentials != "" && merge == "" {
		return errors.New("--credentials needs --merge")
	}
	if merge == "-" && (credentials == "-" || passwordFile == "-") || credentials == "-" && passwordFile == "-" {
		return errors.New("no two of --merge, --credentials and --password-file can both read stdin")
	}
	return nil
}

// checkOrigins refuses what a shell makes of an unset variable and of an unquoted *.
func checkOrigins(origins []string) error {
	if len(origins) == 0 {
		return errors.New("--origin is empty; give it a registry host, or leave it out")
	}
	for _, origin := range origins {
		if info, err := os.Stat(origin); err == nil && info.Mode().IsRegular() {
			return fmt.Errorf("--origin %s names a file here; for all registries, quote the star: --origin '*'", origin)
		}
	}
	return nil
}

func readMerged(cmd *cobra.Command, name string) (string, error) {
	if stdout, isFile := cmd.OutOrStdout().(*os.File); isFile {
		output, outputErr := stdout.Stat()
		input, inputErr := os.Stat(name)
		if outputErr == nil && inputErr == nil && input.Mode().IsRegular() && os.SameFile(input, output) {
			return "", fmt.Errorf("--merge %s: the output goes to that same file; restore it if the shell has emptied it, and write to another name", name)
		}
	}
	existing, err := cli.ReadExact(cmd, name, mirror.MaxExistingSize)
	// What a failed kubectl leaves must not pass for an empty Setting.
	if err == nil && strings.TrimSpace(existing) == "" {
		return "", fmt.Errorf("--merge %s: it is empty; check the command that wrote it, or leave out --merge", name)
	}
	return existing, err
}

func readCredentials(cmd *cobra.Command, name string) (mirror.Credentials, error) {
	source, err := cli.ReadExact(cmd, name, mirror.MaxExistingSize)
	if err != nil {
		return nil, err
	}
	credentials, err := mirror.ParseCredentials(source)
	if err != nil {
		return nil, fmt.Errorf("--credentials %s: %w", name, err)
	}
	return credentials, nil
}

// explainConfig prints the changes to the merged file, the warnings and the next step on stderr.
func explainConfig(cmd *cobra.Command, config mirror.Config, merged string) {
	if merged == "-" {
		merged = "the input"
	}
	if merged != "" && len(config.Changes) == 0 {
		cmd.PrintErrf("No changes: %s has this mirror already.\n", cli.Printable(merged))
	} else if merged != "" {
		cmd.PrintErrf("Changes to %s:\n", cli.Printable(merged))
		for _, change := range config.Changes {
			cmd.PrintErrln(" ", cli.Printable(change))
		}
	}
	for _, warning := range config.Warnings {
		cmd.PrintErrln("Warning:", cli.Printable(warning))
	}
	if len(config.HiddenCredentials) > 0 {
		cmd.PrintErrf("To keep the hidden passwords, run this again with --credentials secret.yaml, after:\n  %s >secret.yaml\n", mirror.CredentialsCommand)
	}
	if merged == "" && config.Format == mirror.Setting {
		cmd.PrintErrln("To merge, pass the present Setting with --merge.")
	}
}
