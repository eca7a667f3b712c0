package compat

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// releases lists the commits whose promises the tree must keep.
var releases = []string{"de39877"}

// Source returns a folder that holds the files of a released commit of the repository.
func Source(repository, commit string) (string, error) {
	return unpack(repository, commit, filepath.Join(cmp.Or(os.Getenv("UPGRADE_REPO_TOOLS"), "/var/tmp/upgrade-repo/tools"), "releases"))
}

// unpack returns a folder under cache that holds the commit's files. The folder's path is the same
// in every run, so that Go's build cache knows its packages.
func unpack(repository, commit, cache string) (string, error) {
	archive := exec.Command("git", "archive", commit)
	archive.Dir = repository
	var complaint bytes.Buffer
	archive.Stderr = &complaint
	files, err := archive.Output()
	if err != nil {
		return "", fmt.Errorf("the released commit %s cannot be read from %s (%w: %s); run this in a git clone, after `git fetch --unshallow` if the clone is shallow",
			commit, repository, err, bytes.TrimSpace(complaint.Bytes()))
	}
	dir := filepath.Join(cache, commit)
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(cache, commit+".")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	extract := exec.Command("tar", "-x", "-C", scratch)
	extract.Stdin = bytes.NewReader(files)
	if out, err := extract.CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpacking %s: %w: %s", commit, err, out)
	}
	// The rename fails if another run has just unpacked the same commit, which is as good.
	if err := os.Rename(scratch, dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
