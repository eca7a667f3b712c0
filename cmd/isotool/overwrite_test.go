package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// desk is the working directory of a test, with a copy of the sample ISO as a.iso.
type desk struct {
	*testing.T
	iso string
}

func newDesk(t *testing.T) desk {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	d := desk{t, string(iso)}
	d.put("a.iso", d.iso)
	return d
}

func (d desk) put(name, content string) {
	require.NoError(d, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)))
}

// linked returns a file's name with those of a symbolic and a hard link to it.
func (d desk) linked(name string) []string {
	require.NoError(d, errors.Join(os.Symlink(filepath.Base(name), name+".symlink"), os.Link(name, name+".hardlink")))
	return []string{name, name + ".symlink", name + ".hardlink"}
}

func (d desk) files() map[string]string {
	files := map[string]string{}
	require.NoError(d, filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		files[filepath.ToSlash(name)] = string(data)
		return err
	}))
	return files
}

func (d desk) succeeds(args ...string) {
	d.Helper()
	got := runIsotool(d.T, args...)
	require.Equal(d, cli.ExitDone, got.code, "%v: %s", args, got.stderr)
}

// refuses requires that the command names the file, and changes nothing at all.
func (d desk) refuses(file string, args ...string) {
	d.Helper()
	before, got := d.files(), runIsotool(d.T, args...)
	require.True(d, assert.ObjectsAreEqual(before, d.files()), "%v changed the files", args)
	require.Equal(d, cli.ExitUsage, got.code, "%v: %s", args, got.stderr)
	require.Contains(d, got.stderr, "refusing to overwrite "+filepath.FromSlash(file))
}

func TestExportReplacesOnlyItsOwnArchives(t *testing.T) {
	d := newDesk(t)
	_, release := repotest.Sample()
	d.put("b.iso", d.iso)
	d.put("notes.tar", "wanted")
	d.put("saved.tar", string(release.Archives[0].Tar()))
	d.put("saved.tar.zst", string(release.Archives[0].Bytes()))
	for _, name := range []string{"a.iso", "b.iso", "notes.tar", "saved.tar", "saved.tar.zst"} {
		for _, file := range d.linked(name) {
			d.refuses(file, "export", "a.iso", file)
		}
	}
	d.refuses("b.iso", "export", "a.iso", "b.iso", "c.iso")

	d.put("out", "")
	for _, compression := range []string{"none", "gzip", "zstd", "none"} {
		d.succeeds("export", "a.iso", "out", "alpine", "--compress", compression)
	}

	// An export that has become an archive of the source is a source.
	d.succeeds("extract", "a.iso", "tree")
	archive := "tree/" + release.Archives[0].Path()
	d.succeeds(append([]string{"export", "a.iso", "own.tar.zst"}, release.Archives[0].Names()...)...)
	require.NoError(t, os.Rename("own.tar.zst", archive))
	d.refuses(archive, "export", "tree", archive)
}

func TestExportDoesNotWriteToAStdoutThatIsItsSource(t *testing.T) {
	d := newDesk(t)
	_, release := repotest.Sample()
	d.succeeds("extract", "a.iso", "tree")
	stdout := os.Stdout
	defer func() { os.Stdout = stdout }()
	for source, redirected := range map[string]string{"a.iso": "a.iso", "tree": "tree/" + release.Archives[0].Path()} {
		file, err := os.OpenFile(redirected, os.O_WRONLY|os.O_APPEND, 0)
		require.NoError(t, err)
		os.Stdout = file
		got := runIsotool(t, "export", source, "-")
		os.Stdout = stdout
		require.NoError(t, file.Close())
		assert.Equal(t, cli.ExitUsage, got.code, source)
		assert.Contains(t, got.stderr, "refusing to overwrite stdout")
	}
}

func TestAnOutputThatCannotBeWrittenStopsTheVerbBeforeItsWork(t *testing.T) {
	s := newReleaseSite(t)
	d, url := newDesk(t), s.url+s.iso
	commands := [][]string{
		{"fetch", url, ""}, {"fetch", url, "absent/"}, {"export", url, ""}, {"export", url, "absent/out.tar"},
		{"verify", url, "--report", "absent/report.json"}, {"verify", url, "--report", "a.iso/report.json"},
	}
	if runtime.GOOS == "linux" {
		commands = append(commands, []string{"cleanup", "--plan", "p", "--yes", "--containerd", "absent.sock", "--report", "absent/report.json"})
	}
	for _, command := range commands {
		got := runIsotool(t, command...)
		assert.Equal(t, cli.ExitFailed, got.code, command)
		assert.Regexp(t, "cannot write there|name is empty", got.stderr, command)
	}
	assert.Zero(t, s.requests.Load())
	assert.Len(t, d.files(), 1)
}

func TestExtractWritesNothingIfAFileAndADirectoryShareAName(t *testing.T) {
	d := newDesk(t)
	d.put("one/rootfs.squashfs/notes", "wanted")
	d.refuses("one/rootfs.squashfs", "extract", "a.iso", "one")
	d.put("two/bundle/rancherd", "wanted")
	d.refuses("two/bundle/rancherd", "extract", "a.iso", "two")
	d.refuses("two/bundle/rancherd", "extract", "a.iso", "two", "bundle/metadata.yaml", "bundle/rancherd/images")
}

func TestExtractReplacesOnlyAnEarlierExtraction(t *testing.T) {
	d := newDesk(t)
	old, _ := repotest.Sample()
	d.put("mine/harvester-release.yaml", "my notes\n")
	d.refuses("mine/harvester-release.yaml", "extract", "a.iso", "mine")

	require.NoError(t, old.WriteISO("old.iso"))
	d.succeeds("extract", "old.iso", "out")
	d.succeeds("extract", "a.iso", "out")
	extracted := d.files()["out/harvester-release.yaml"]
	assert.Contains(t, extracted, "v1.8.0")
	d.put("out/harvester-release.yaml", extracted+"# edited by a script\n")
	d.succeeds("extract", "a.iso", "out")
	assert.Equal(t, extracted, d.files()["out/harvester-release.yaml"])

	require.NoError(t, os.Symlink("out", "alias"))
	for _, dir := range []string{"out", "alias"} {
		assert.Contains(t, runIsotool(t, "extract", "out", dir).stderr, "this command reads it")
	}
	require.NoError(t, os.Remove("alias"))
	d.succeeds("extract", "out", "copy")
	d.succeeds("extract", "out", "copy")

	d.put("out/rootfs.squashfs", d.iso)
	d.refuses("out/rootfs.squashfs", "extract", "out/rootfs.squashfs", "out")
	d.refuses("out/rootfs.squashfs", "extract", "a.iso", "out")
	require.NoError(t, errors.Join(os.Remove("out/rootfs.squashfs"), os.Symlink("../a.iso", "out/rootfs.squashfs")))
	d.refuses("out/rootfs.squashfs", "extract", "a.iso", "out")
}

func TestFetchReplacesOnlyAnISO(t *testing.T) {
	s := newReleaseSite(t)
	d, url := newDesk(t), s.url+s.iso
	d.put("version.yaml", s.version(url))
	for _, file := range d.linked("version.yaml") {
		d.refuses(file, "fetch", "version.yaml", file)
	}
	for _, suffix := range []string{".partial", ".partial.json", ".partial.lock"} {
		d.put("b.iso"+suffix, "wanted")
		d.refuses("b.iso"+suffix, "fetch", url, "b.iso")
		require.NoError(t, os.Remove("b.iso"+suffix))
	}
	assert.Zero(t, s.requests.Load())

	for _, earlier := range []string{"", d.iso[:100_000], d.iso} {
		d.put("b.iso", earlier)
		d.succeeds("fetch", url, "b.iso")
		assert.Len(t, d.files()["b.iso"], len(d.iso))
	}
}

func TestReportReplacesOnlyAReport(t *testing.T) {
	d := newDesk(t)
	commands := [][]string{{"verify", "a.iso", "--checksum-only"}}
	if runtime.GOOS == "linux" {
		for _, verb := range []string{"audit", "preload", "cleanup"} {
			commands = append(commands, []string{verb, "--containerd", "absent.sock"})
		}
	}
	d.put("plan.json", `{"from":"v1.7.1","to":"v1.8.0","remove":[]}`)
	d.put("keep.txt", "rancher/shell\n")
	d.put("report.json", "")
	foreign := append(d.linked("a.iso"), "plan.json", "keep.txt")
	for _, command := range append(commands, commands[0]) {
		for _, file := range foreign {
			d.refuses(file, append(command, "--report", file)...)
		}
		before := d.files()["report.json"]
		assert.NotContains(t, runIsotool(t, append(command, "--report", "report.json")...).stderr, "refusing")
		assert.True(t, len(commands) == 1 || before != d.files()["report.json"], command)
	}
}

func TestPruneRemovesOnlyIndexes(t *testing.T) {
	d := newDesk(t)
	for _, name := range []string{"notes.tmp", "v1/notes.tmp", "v1/game.pack", "v1/game.lock", "v1/" + strings.Repeat("0f", 16) + ".tmp"} {
		d.put(name, "wanted")
	}
	before := d.files()
	d.succeeds("images", "a.iso", "--cache-dir", ".")
	require.NotEmpty(t, resultOf[cacheReport](t, "cache", "prune", "--all", "--cache-dir", ".").Entries)
	assert.Empty(t, resultOf[cacheReport](t, "cache", "--cache-dir", ".").Entries)
	after := d.files()
	for name, content := range before {
		assert.True(t, after[name] == content, name)
	}
}
