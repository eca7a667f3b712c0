package download

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// remoteFile identifies the file of which a partial download holds the start.
type remoteFile struct {
	// URL has no credentials and no query, so a link that was signed anew still resumes.
	URL       string `json:"url"`
	Validator string `json:"validator"`
	// Size is -1 if the server did not say.
	Size       int64 `json:"size"`
	VolumeSize int64 `json:"volumeSize"`
}

// partial is an unfinished download. FILE.partial holds its bytes, FILE.partial.json its
// remoteFile, and FILE.partial.lock keeps other downloads out. The bytes are emptied before the
// remoteFile changes, so after a kill the two either belong together or are discarded.
type partial struct {
	path   string
	lock   *flock.Flock
	file   *os.File
	remote remoteFile
	length int64
	hash   hash.Hash
}

func (p *partial) dataPath() string  { return p.path + ".partial" }
func (p *partial) statePath() string { return p.path + ".partial.json" }
func (p *partial) lockPath() string  { return p.path + ".partial.lock" }

// openPartial takes over what an earlier download of url to path left, and hashes it.
func openPartial(ctx context.Context, path, url string, progress func(done, total int64)) (*partial, error) {
	p := &partial{path: path, hash: sha512.New()}
	err := lockFile.Check(p.lockPath())
	if err != nil {
		return nil, err
	}
	if p.lock, err = tryLock(p.lockPath()); errors.Is(err, errLocked) {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if err != nil {
		return nil, p.cannotWrite(err)
	}
	if err := p.checkFiles(); err != nil {
		unlock(p.lock)
		return nil, err
	}
	if p.file, err = os.OpenFile(p.dataPath(), os.O_RDWR|os.O_CREATE, 0o644); err != nil {
		unlock(p.lock)
		return nil, p.cannotWrite(err)
	}
	state, err := os.ReadFile(p.statePath())
	if err != nil || json.Unmarshal(state, &p.remote) != nil || p.remote.URL != url {
		err = p.restart(remoteFile{})
	} else {
		err = p.rehash(ctx, progress)
	}
	if err != nil {
		_ = p.file.Close()
		unlock(p.lock)
		return nil, err
	}
	return p, nil
}

func (p *partial) rehash(ctx context.Context, progress func(done, total int64)) error {
	for ctx.Err() == nil {
		n, err := io.CopyN(p.hash, p.file, bufferSize)
		p.length += n
		progress(p.length, max(p.remote.Size, p.remote.VolumeSize))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w; delete it to start over", err)
		}
	}
	return ctx.Err()
}

// restart empties the download and records that it is a download of remote.
func (p *partial) restart(remote remoteFile) error {
	if err := errors.Join(p.file.Truncate(0), p.file.Sync()); err != nil {
		return p.cannotWrite(err)
	}
	p.remote, p.length = remote, 0
	p.hash.Reset()
	state, err := json.Marshal(remote)
	if err == nil {
		err = os.WriteFile(p.statePath(), state, 0o644)
	}
	return p.cannotWrite(err)
}

func (p *partial) append(data []byte) error {
	n, err := p.file.WriteAt(data, p.length)
	p.hash.Write(data[:n])
	p.length += int64(n)
	return p.cannotWrite(err)
}

// requireSpace checks that the download can grow to total bytes.
func (p *partial) requireSpace(total int64) error {
	return diskspace.Require(filepath.Dir(p.path), total-p.length)
}

func (p *partial) sum() string { return hex.EncodeToString(p.hash.Sum(nil)) }

// publish gives the download its name, after its bytes have reached the disk.
func (p *partial) publish() error {
	if err := errors.Join(p.file.Sync(), p.file.Close()); err != nil {
		return p.cannotWrite(err)
	}
	// Another file may have taken the name during the download, which then stays to be resumed.
	if err := isoFile.Check(p.path); err != nil {
		return err
	}
	if err := os.Rename(p.dataPath(), p.path); err != nil {
		return err
	}
	p.length = 0
	return nil
}

// close releases the lock. It leaves the files only if they hold bytes to resume from.
func (p *partial) close() {
	_ = p.file.Close()
	if p.length == 0 {
		_ = os.Remove(p.dataPath())
		_ = os.Remove(p.statePath())
	}
	unlock(p.lock)
}

func (p *partial) cannotWrite(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w; check its directory and free space", p.dataPath(), readerr.WithoutPath(err))
}
