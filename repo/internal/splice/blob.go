// Package splice turns the members of an image archive into registry blobs that mostly
// still lie in the archive. docs/architecture.md explains the method.
package splice

import (
	"hash"
	"hash/crc32"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

// Span is a run of a blob's bytes, in the archive or in the cache.
type Span struct {
	Cached bool  `json:"c,omitempty"`
	Offset int64 `json:"o"`
	Length int64 `json:"n"`
}

// Blob says where a blob's bytes are.
type Blob struct {
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
	Spans  []Span        `json:"spans,omitempty"`
	// CacheCRC is the CRC-32C of the cached spans, in order.
	CacheCRC uint32 `json:"cacheCRC,omitempty"`
	// Sums is empty in a pack whose builder did not write them.
	Sums Sums `json:"sums,omitempty"`
	// Window is the largest window among the frames of a layer that was spliced.
	Window int `json:"window,omitempty"`
}

// Cache stores the bytes that the archive does not have.
type Cache interface {
	Append(data []byte) (offset int64, err error)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewCRC returns the hash behind Blob.CacheCRC.
func NewCRC() hash.Hash32 { return crc32.New(castagnoli) }

// blobBuilder collects a blob's spans and sums.
type blobBuilder struct {
	cache Cache
	blob  Blob
	// digester is nil for a member's own bytes, which the scan has hashed already.
	digester digest.Digester
}

func newBlobBuilder(cache Cache) *blobBuilder {
	return &blobBuilder{cache: cache, digester: digest.SHA256.Digester()}
}

func (b *blobBuilder) addCached(data []byte) error {
	offset, err := b.cache.Append(data)
	if err != nil {
		return err
	}
	b.blob.CacheCRC = crc32.Update(b.blob.CacheCRC, castagnoli, data)
	b.add(Span{Cached: true, Offset: offset}, data)
	return nil
}

func (b *blobBuilder) addArchived(offset int64, data []byte) { b.add(Span{Offset: offset}, data) }

func (b *blobBuilder) add(span Span, data []byte) {
	span.Length = int64(len(data))
	if b.digester != nil {
		b.digester.Hash().Write(data)
	}
	b.blob.Sums = b.blob.Sums.Add(b.blob.Size, data)
	b.blob.Size += span.Length
	if n := len(b.blob.Spans); n > 0 {
		if last := &b.blob.Spans[n-1]; last.Cached == span.Cached && last.Offset+last.Length == span.Offset {
			last.Length += span.Length
			return
		}
	}
	b.blob.Spans = append(b.blob.Spans, span)
}

func (b *blobBuilder) finish() Blob {
	b.blob.Digest = b.digester.Digest()
	return b.blob
}

// fromMember makes a blob of a member's own bytes, passing each piece to add.
func fromMember(cache Cache, member *scan.Member, add func(*blobBuilder, scan.Piece) error) (Blob, error) {
	builder := &blobBuilder{cache: cache}
	err := member.Each(func(piece scan.Piece) error { return add(builder, piece) })
	if err == nil {
		builder.blob.Digest, err = member.Digest()
	}
	return builder.blob, err
}

// Store puts data in the cache as a blob of one span.
func Store(cache Cache, data []byte) (Blob, error) {
	blob := newBlobBuilder(cache)
	err := blob.addCached(data)
	return blob.finish(), err
}

// Copy puts a member in the cache as a blob of one span.
func Copy(cache Cache, member *scan.Member) (Blob, error) {
	return fromMember(cache, member, func(blob *blobBuilder, piece scan.Piece) error { return blob.addCached(piece.Data) })
}

// Locate makes a blob of a member's own bytes, pointing into the archive wherever that
// holds them verbatim, as zstd does with what it cannot compress. It also passes the
// bytes to observer.
func Locate(cache Cache, member *scan.Member, observer io.Writer) (Blob, error) {
	return fromMember(cache, member, func(blob *blobBuilder, piece scan.Piece) error {
		if _, err := observer.Write(piece.Data); err != nil {
			return err
		}
		if piece.DataOffset == scan.Nowhere {
			return blob.addCached(piece.Data)
		}
		blob.addArchived(piece.DataOffset, piece.Data)
		return nil
	})
}
