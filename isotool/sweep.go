package isotool

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
)

// SweepOptions configures Sweep.
type SweepOptions struct {
	// SHA512 is the expected sum, as for Source.SHA512.
	SHA512 string
	// Files names the regular files to pass to Visit.
	Files []string
	// Visit is called once for each file, perhaps for several at a time. It may stop early.
	Visit func(name string, content io.Reader)
	// Progress, if not nil, is told the bytes read so far and in all.
	Progress func(done, total int64)
}

// Sweep hashes the image as SHA512 does, and hands the chosen files to Visit as the same pass
// goes over them, so that the medium is read only once. With a *MismatchError all files have
// still been visited. A directory has no sum: its files are visited and the Sum is zero.
func (s *Source) Sweep(ctx context.Context, opts SweepOptions) (sum Sum, err error) {
	if opts.Progress == nil {
		opts.Progress = func(_, _ int64) {}
	}
	apart := opts.Files
	if s.image != nil || opts.SHA512 != "" {
		sum, apart, err = s.sweepImage(ctx, opts)
		if _, mismatch := errors.AsType[*MismatchError](err); err != nil && !mismatch {
			return sum, err
		}
	}
	return sum, cmp.Or(s.visitApart(ctx, apart, opts), err)
}

// sweepImage also returns the files that a pass from front to back cannot deliver.
func (s *Source) sweepImage(ctx context.Context, opts SweepOptions) (sum Sum, apart []string, err error) {
	var taps []*tap
	var visitors sync.WaitGroup
	for _, name := range opts.Files {
		extents, err := s.Extents(name)
		if err != nil {
			return Sum{}, nil, err
		}
		if !ascending(extents, s.VolumeSize()) {
			apart = append(apart, name)
			continue
		}
		reader, writer := io.Pipe()
		taps = append(taps, &tap{rest: extents, pipe: writer, start: sync.OnceFunc(func() {
			visitors.Go(func() {
				defer reader.Close()
				opts.Visit(name, reader)
			})
		})})
	}
	sum, err = s.hash(ctx, opts.SHA512, func(block []byte, off int64) error {
		for _, t := range taps {
			t.feed(block, off)
		}
		opts.Progress(off+int64(len(block)), s.image.size)
		return nil
	})
	for _, t := range taps {
		t.pipe.CloseWithError(err) // no effect on those that have had all their bytes
	}
	visitors.Wait()
	return sum, apart, err
}

// ascending reports whether there are extents, each after the last and within limit.
func ascending(extents []Extent, limit int64) bool {
	var end int64
	for _, extent := range extents {
		if extent.Offset < end {
			return false
		}
		end = extent.Offset + extent.Length
	}
	return end > 0 && end <= limit
}

// tap picks one file's bytes out of the blocks of an image.
type tap struct {
	rest  []Extent
	pipe  *io.PipeWriter
	start func()
}

func (t *tap) feed(block []byte, off int64) {
	end := off + int64(len(block))
	for len(t.rest) > 0 && t.rest[0].Offset < end {
		t.start()
		extentEnd := t.rest[0].Offset + t.rest[0].Length
		// This fails only when the visitor has stopped reading, which it may.
		_, _ = t.pipe.Write(block[max(t.rest[0].Offset, off)-off : min(extentEnd, end)-off])
		if extentEnd > end {
			return
		}
		if t.rest = slices.Delete(t.rest, 0, 1); len(t.rest) == 0 {
			_ = t.pipe.Close()
		}
	}
}

func (s *Source) visitApart(ctx context.Context, names []string, opts SweepOptions) error {
	counter := &countingReader{progress: opts.Progress}
	for _, name := range names {
		info, err := s.Stat(name)
		if err != nil {
			return err
		}
		counter.total += info.Size()
	}
	for _, name := range names {
		file, err := s.OpenFile(ctx, name)
		if err != nil {
			return err
		}
		counter.Reader = file
		opts.Visit(name, counter)
		if err := cmp.Or(counter.err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// countingReader reports progress and remembers a failure.
type countingReader struct {
	io.Reader
	done, total int64
	progress    func(done, total int64)
	err         error
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err != nil && err != io.EOF {
		c.err = err
	}
	c.done += int64(n)
	c.progress(c.done, c.total)
	return n, err
}
