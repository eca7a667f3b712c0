package pull

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

// workDir holds the lock and the unfinished files. It is hidden, so a server of the layout does not see it.
const workDir = ".pull"

// layout is an OCI layout directory that one process writes. A reader always finds it whole: a
// file gets its name only once it is complete and on the disk, and index.json is written last.
type layout struct {
	dir   string
	lock  *flock.Flock
	index ocispec.Index
	// names has the full name of each entry of the index, or "".
	names   []string
	changed bool
}

func openLayout(dir string) (*layout, error) {
	if err := checkPlace(dir); err != nil {
		return nil, err
	}
	l := &layout{dir: dir, lock: flock.New(filepath.Join(dir, workDir, "lock"), flock.SetPermissions(0o644))}
	if err := os.MkdirAll(filepath.Join(dir, workDir), 0o755); err != nil {
		return nil, cannotWrite(err)
	}
	if locked, err := l.lock.TryLock(); err != nil {
		return nil, cannotWrite(err)
	} else if !locked {
		return nil, fmt.Errorf("%s: another pull is writing there; wait for it, or choose another folder", dir)
	}
	if err := l.load(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// checkPlace refuses a folder with other files. Once it is a layout, a server would no longer see them.
func checkPlace(dir string) error {
	if dir == "" {
		return errors.New("the folder's name is empty; give the name of a folder")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return outfile.Refuse(dir, "it is not a folder")
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	isOurs := func(entry fs.DirEntry) bool {
		return entry.Name() == ocispec.ImageLayoutFile || entry.Name() == workDir
	}
	isForeign := func(entry fs.DirEntry) bool {
		return !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "lost+found"
	}
	if !slices.ContainsFunc(entries, isOurs) && slices.ContainsFunc(entries, isForeign) {
		return outfile.Refuse(dir, "it holds other files and is not an OCI layout")
	}
	return nil
}

// load reads index.json, and creates what a layout must have.
func (l *layout) load() error {
	indexFile := filepath.Join(l.dir, ocispec.ImageIndexFile)
	switch text, err := os.ReadFile(indexFile); {
	case errors.Is(err, fs.ErrNotExist):
		l.index = ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{}}
		l.changed = true
	case err != nil:
		return err
	case json.Unmarshal(text, &l.index) != nil || l.index.SchemaVersion != 2:
		return fmt.Errorf("%s is damaged; delete it and pull every image again, which reuses the layers", indexFile)
	}
	for _, entry := range oci.WithRegistryNames(l.index.Manifests) {
		name, _ := metadata.NormalizeName(oci.NameOf(entry))
		l.names = append(l.names, name)
	}
	if err := os.MkdirAll(filepath.Join(l.dir, ocispec.ImageBlobsDir, digest.SHA256.String()), 0o755); err != nil {
		return cannotWrite(err)
	}
	if err := l.writeIndex(); err != nil {
		return err
	}
	marker := filepath.Join(l.dir, ocispec.ImageLayoutFile)
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return l.writeFile(marker, fmt.Appendf(nil, `{"imageLayoutVersion":%q}`, ocispec.ImageLayoutVersion))
}

func (l *layout) close() { _ = l.lock.Close() } // The lock ends with the process anyway.

func (l *layout) blobPath(blob digest.Digest) string {
	return filepath.Join(l.dir, ocispec.ImageBlobsDir, blob.Algorithm().String(), blob.Encoded())
}

// partialPath is where the file that will have path is written.
func (l *layout) partialPath(path string) string {
	return filepath.Join(l.dir, workDir, filepath.Base(path)+".partial")
}

// document returns a manifest or config that the layout holds intact, or else nil.
func (l *layout) document(blob digest.Digest) []byte {
	if blob.Validate() != nil || sizeOf(l.blobPath(blob)) > oci.MaxDocumentSize {
		return nil
	}
	if text, err := os.ReadFile(l.blobPath(blob)); err == nil && digest.FromBytes(text) == blob {
		return text
	}
	return nil
}

// name makes a name lead to a manifest, and returns the other one that it led to before.
func (l *layout) name(name string, manifest ocispec.Descriptor) (replaced digest.Digest) {
	manifest.Annotations = map[string]string{ocispec.AnnotationRefName: name, oci.NameAnnotation: name, oci.PulledAnnotation: "true"}
	at := slices.Index(l.names, name)
	if at < 0 {
		l.index.Manifests, l.names, l.changed = append(l.index.Manifests, manifest), append(l.names, name), true
		return ""
	}
	entry := &l.index.Manifests[at]
	if entry.Digest != manifest.Digest {
		replaced, *entry, l.changed = entry.Digest, manifest, true
	} else if entry.Annotations[oci.PulledAnnotation] == "" { // Another program wrote it, and keeps its annotations.
		entry.Annotations[oci.PulledAnnotation], l.changed = "true", true
	}
	return replaced
}

// writeIndex leaves an unchanged index alone, so that a server does not index the layout again.
func (l *layout) writeIndex() error {
	if !l.changed {
		return nil
	}
	text, err := json.Marshal(l.index)
	if err != nil {
		return err
	}
	if len(text) > oci.MaxDocumentSize {
		return fmt.Errorf("%s cannot hold %d names; divide the list between several folders", l.dir, len(l.names))
	}
	l.changed = false
	return l.writeFile(filepath.Join(l.dir, ocispec.ImageIndexFile), text)
}

func (l *layout) writeFile(path string, data []byte) error {
	file, err := os.Create(l.partialPath(path))
	if err != nil {
		return cannotWrite(err)
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return cannotWrite(err)
	}
	return commit(file, path)
}

// commit closes a complete file and gives it its name.
func commit(file *os.File, path string) error {
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return cannotWrite(err)
	}
	return cannotWrite(os.Rename(file.Name(), path))
}

func cannotWrite(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; make room there or choose another folder, then run it again", err)
}

// sizeOf is 0 for a file that is absent.
func sizeOf(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}
