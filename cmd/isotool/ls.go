package main

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

type listedFile struct {
	// Path is relative to the root of the source.
	Path string `json:"path"`
	// Type is "file", "directory", "symlink" or "other".
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     string    `json:"mode"`
	Modified time.Time `json:"modified"`
	Target   string    `json:"target,omitempty"`
}

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls SOURCE [PATH]",
		Short:   "List the files in an ISO",
		Example: "  isotool ls harvester.iso bundle/harvester/images",
		Args:    cli.NeedArgs(2, "SOURCE"),
	}
	recursive := cmd.Flags().BoolP("recursive", "R", false, "list the directories below too")
	format, client := cli.AddOutputFlag(cmd), addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := client.openSource(cmd, args[0])
		if err != nil {
			return err
		}
		defer source.Close()
		top := "."
		if len(args) > 1 {
			top = sourcePath(args[1])
		}
		files, err := listFiles(source, top, *recursive)
		if err != nil {
			return explainPath(source, err)
		}
		return cli.PrintResult(cmd, *format, files, renderFiles)
	}
	return cmd
}

func listFiles(source *isotool.Source, top string, recursive bool) ([]listedFile, error) {
	if info, err := source.Stat(top); err != nil || !info.IsDir() {
		file, err := describeFile(source, top)
		return []listedFile{file}, err
	}
	files := []listedFile{}
	err := fs.WalkDir(source, top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == top {
			return err
		}
		file, err := describeFile(source, name)
		if files = append(files, file); err == nil && entry.IsDir() && !recursive {
			return fs.SkipDir
		}
		return err
	})
	return files, err
}

func describeFile(source *isotool.Source, name string) (listedFile, error) {
	info, err := source.Lstat(name)
	if err != nil {
		return listedFile{}, err
	}
	file := listedFile{Path: name, Type: "other", Mode: info.Mode().String(), Modified: info.ModTime().UTC()}
	switch info.Mode().Type() {
	case 0:
		file.Type, file.Size = "file", info.Size()
	case fs.ModeDir:
		file.Type = "directory"
	case fs.ModeSymlink:
		file.Type, file.Mode = "symlink", "l"+file.Mode[1:]
		file.Target, err = source.ReadLink(name)
	}
	return file, err
}

func renderFiles(out *cli.Table, files []listedFile) {
	for _, file := range files {
		size, name := "-", file.Path
		switch file.Type {
		case "file":
			size = cli.Bytes(file.Size)
		case "directory":
			name += "/"
		case "symlink":
			name += " -> " + file.Target
		}
		out.Row(file.Mode, fmt.Sprintf("%8s", size), file.Modified.Format("2006-01-02 15:04"), name)
	}
}

// explainPath explains why a PATH argument could not be looked up.
func explainPath(source *isotool.Source, err error) error {
	pathErr, ok := err.(*fs.PathError) //nolint:errorlint // a wrapped one is already explained
	switch {
	case !ok || errors.Is(err, isotool.ErrRead):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: has no file %q; 'isotool ls -R' lists its files", source.Name(), pathErr.Path)
	}
	return fmt.Errorf("%s: %q %w; 'isotool ls -R' lists its files", source.Name(), pathErr.Path, pathErr.Err)
}
