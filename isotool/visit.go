package isotool

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
)

// VisitOptions configures HashAndVisit.
type VisitOptions struct {
	// SHA512 is the expected sum, as for Source.SHA512.
	SHA512 string
	// Files names the regular files to pass to Visit.
	Files []string
	// Visit is called once for each file, perhaps for several at a time. It may stop early.
	Visit func(name string, content io.Reader)
	// Progress, if not nil, is told the bytes read so far and in all.
	Progress func(done, total int64)
}

// HashAndVisit hashes the image as SHA512 does, and passes the chosen files to Visit from the same
// pass, so that the image is read only once. After a *MismatchError all files have still been
// visited. A directory has no sum: its files are visited and the Sum is zero.
func (s *Source) HashAndVisit(ctx context.Context, opts VisitOptions) (sum Sum, err error) {
	if opts.Progress == nil {
		opts.Progress = func(_, _ int64) {}
	}
	remaining := opts.Files
	if !s.IsDir() || opts.SHA512 != "" {
		sum, remaining, err = s.visitWhileHashing(ctx, opts)
		if _, mismatch := errors.AsType[*MismatchError](err); err != nil && !mismatch {
			return sum, err
		}
	}
	if err := s.visitSeparately(ctx, remaining, opts); err != nil {
		return sum, err
	}
	return sum, err
}

// visitWhileHashing also returns the files that a pass from front to back cannot deliver.
func (s *Source) visitWhileHashing(ctx context.Context, opts VisitOptions) (sum Sum, remaining []string, err error) {
	var pipes []*filePipe
	var visitors sync.WaitGroup
	for _, name := range opts.Files {
		extents, err := s.Extents(name)
		if err != nil {
			return Sum{}, nil, err
		}
		if !ascending(extents, s.VolumeSize()) {
			remaining = append(remaining, name)
			continue
		}
		reader, writer := io.Pipe()
		pipes = append(pipes, &filePipe{rest: extents, writer: writer, start: sync.OnceFunc(func() {
			visitors.Go(func() {
				defer reader.Close()
				opts.Visit(name, reader)
			})
		})})
	}
	sum, err = s.hash(ctx, opts.SHA512, func(block []byte, off int64) {
		for _, p := range pipes {
			p.feed(block, off)
		}
		opts.Progress(off+int64(len(block)), s.image.Size)
	})
	for _, p := range pipes {
		p.writer.CloseWithError(err) // A pipe that has had all its bytes is closed already.
	}
	visitors.Wait()
	return sum, remaining, err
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

// filePipe picks one file's bytes out of the blocks of an image and sends them to its visitor.
type filePipe struct {
	rest   []Extent
	writer *io.PipeWriter
	start  func()
}

func (p *filePipe) feed(block []byte, off int64) {
	end := off + int64(len(block))
	for len(p.rest) > 0 && p.rest[0].Offset < end {
		p.start()
		extentEnd := p.rest[0].Offset + p.rest[0].Length
		// This fails only when the visitor has stopped early, which is allowed.
		_, _ = p.writer.Write(block[max(p.rest[0].Offset, off)-off : min(extentEnd, end)-off])
		if extentEnd > end {
			return
		}
		if p.rest = slices.Delete(p.rest, 0, 1); len(p.rest) == 0 {
			_ = p.writer.Close()
		}
	}
}

func (s *Source) visitSeparately(ctx context.Context, names []string, opts VisitOptions) error {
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
		closeErr := file.Close()
		if counter.err != nil {
			return counter.err
		} else if closeErr != nil {
			return closeErr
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
