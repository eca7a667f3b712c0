package catalog

import (
	"archive/tar"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

const (
	maxLinkHops = 16
	// assumedRatio estimates the unpacked size of a compressed layer that does not record it.
	assumedRatio = 3
)

var errAbsent = errors.New("the archive lacks")

// member is one regular file of the archive.
type member struct {
	digest       digest.Digest
	size         int64
	format       scan.Format
	unpackedSize int64
	// blob is the member's own bytes, or their zstd form if the member is a tar.
	blob splice.Blob
}

// contents is every member of an archive. Which of them are layers shows only at the end,
// where the manifests are, so each is stored by what its first bytes look like.
type contents struct {
	cache    io.ReaderAt
	byPath   map[string]*member
	byDigest map[digest.Digest]*member
	links    map[string]string
}

func readContents(ctx context.Context, archive io.Reader, cache Cache) (*contents, error) {
	splicer, err := splice.New(cache)
	if err != nil {
		return nil, err
	}
	return readMembers(ctx, archive, cache, func(file *scan.Member) (*member, error) { return store(file, splicer, cache) })
}

// readMembers calls keep for each regular file. Documents must end up in cache.
func readMembers(ctx context.Context, archive io.Reader, cache io.ReaderAt, keep func(*scan.Member) (*member, error)) (*contents, error) {
	c := &contents{cache: cache, byPath: map[string]*member{}, byDigest: map[digest.Digest]*member{}, links: map[string]string{}}
	return c, scan.Members(ctx, archive, func(file *scan.Member) error {
		name := cleanPath(file.Header.Name)
		switch file.Header.Typeflag {
		case tar.TypeSymlink:
			c.links[name] = cleanPath(path.Join(path.Dir(name), file.Header.Linkname))
		case tar.TypeLink:
			c.links[name] = cleanPath(file.Header.Linkname)
		case tar.TypeReg:
			stored, err := keep(file)
			if err != nil {
				return err
			}
			// A repeated layer is served as one blob, so that a node stores it once.
			if c.byDigest[stored.digest] == nil {
				c.byDigest[stored.digest] = stored
			}
			c.byPath[name] = c.byDigest[stored.digest]
		}
		return nil
	})
}

func store(file *scan.Member, splicer *splice.Splicer, cache Cache) (*member, error) {
	format, err := file.Format()
	if err != nil {
		return nil, err
	}
	stored := &member{size: file.Header.Size, format: format, unpackedSize: file.Header.Size}
	switch format {
	case scan.Tar:
		stored.blob, err = splicer.Layer(file)
	case scan.Gzip:
		var trailer gzipTrailer
		stored.blob, err = splice.Locate(cache, file, &trailer)
		stored.unpackedSize = trailer.unpackedSize(stored.size)
	case scan.Zstd:
		stored.blob, err = splice.Locate(cache, file, io.Discard)
		stored.unpackedSize *= assumedRatio
	default:
		stored.blob, err = splice.Copy(cache, file)
	}
	if err != nil {
		return nil, err
	}
	stored.digest, err = file.Digest()
	return stored, err
}

func cleanPath(name string) string { return path.Clean("/" + name)[1:] }

func (c *contents) has(name string) bool { return c.byPath[name] != nil || c.links[name] != "" }

// atPath follows links to a member. One that is named after a digest must have that digest.
func (c *contents) atPath(name string) (*member, error) {
	name = cleanPath(name)
	found := c.byPath[name]
	for target, hops := name, 0; found == nil && c.links[target] != "" && hops < maxLinkHops; hops++ {
		target = c.links[target]
		found = c.byPath[target]
	}
	if found == nil {
		return nil, fmt.Errorf("%w %s", errAbsent, name)
	}
	stem, _, _ := strings.Cut(strings.TrimPrefix(path.Base(name), "sha256:"), ".")
	if claimed := digest.NewDigestFromEncoded(digest.SHA256, stem); claimed.Validate() == nil && claimed != found.digest {
		return nil, fmt.Errorf("%s is damaged: its digest is %s", name, found.digest)
	}
	return found, nil
}

func (c *contents) withDigest(wanted digest.Digest) (*member, error) {
	if found := c.byDigest[wanted]; found != nil {
		return found, nil
	}
	return c.atPath(layoutPath(wanted)) // The error says whether the blob is damaged or absent.
}

func layoutPath(blob digest.Digest) string {
	return "blobs/" + strings.Replace(string(blob), ":", "/", 1)
}

func (c *contents) readDocument(document *member) ([]byte, error) {
	switch {
	case document.size > oci.MaxDocumentSize:
		return nil, fmt.Errorf("it has %d bytes and the limit is %d", document.size, oci.MaxDocumentSize)
	case document.format != scan.Other || len(document.blob.Spans) == 0:
		return nil, fmt.Errorf("%s is not JSON", document.digest)
	}
	text := make([]byte, document.size)
	_, err := c.cache.ReadAt(text, document.blob.Spans[0].Offset)
	return text, err
}

func readJSON[T any](c *contents, document *member) (value T, err error) {
	text, err := c.readDocument(document)
	if err != nil {
		return value, err
	}
	return value, json.Unmarshal(text, &value)
}

func (c *contents) readManifest(document *member) (oci.Manifest, error) {
	text, err := c.readDocument(document)
	if err != nil {
		return oci.Manifest{}, err
	}
	return oci.ParseManifest(text)
}

// gzipTrailer keeps a gzip stream's last four bytes: its decoded length, modulo 4 GiB.
type gzipTrailer [4]byte

func (t *gzipTrailer) Write(p []byte) (int, error) {
	recent := append(t[:], p[max(0, len(p)-len(t)):]...)
	copy(t[:], recent[len(recent)-len(t):])
	return len(p), nil
}

func (t *gzipTrailer) unpackedSize(packedSize int64) int64 {
	size := int64(binary.LittleEndian.Uint32(t[:]))
	if size == 0 { // eStargz ends with an empty member, which says nothing of those before
		return packedSize * assumedRatio
	}
	for size < packedSize-packedSize/100-1<<20 {
		size += 1 << 32
	}
	return size
}
