package download

import (
	"cmp"
	"context"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"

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

// record is what FILE.partial.json holds.
type record struct {
	remoteFile
	// PartSize is the size of the parts of a split download.
	PartSize int64 `json:"partSize,omitempty"`
	// Publishing is the number of parts, once they are being given their names.
	Publishing int `json:"publishing,omitempty"`
}

// partial is an unfinished download. FILE.partial holds its bytes, or FILE.001.partial and so on
// do. FILE.partial.json holds its record, and FILE.partial.lock keeps other downloads out. The bytes
// are emptied before the remoteFile changes, so after a kill the two either belong together or
// are discarded.
type partial struct {
	layout
	lock *flock.Flock
	// file is the last of the files, and index its number from 0.
	file   *os.File
	index  int
	remote remoteFile
	length int64
	hash   hash.Hash
}

func (p *partial) statePath() string { return p.path + ".partial.json" }
func (p *partial) lockPath() string  { return p.path + ".partial.lock" }

// openPartial takes over what an earlier download of url left, and hashes it.
func openPartial(ctx context.Context, files layout, url string, progress func(done, total int64)) (*partial, error) {
	p := &partial{layout: files, hash: sha512.New()}
	err := lockFile.Check(p.lockPath())
	if err != nil {
		return nil, err
	}
	if p.lock, err = tryLock(p.lockPath()); errors.Is(err, errLocked) {
		return nil, fmt.Errorf("%s: %w", p.path, err)
	} else if err != nil {
		return nil, p.cannotWrite(err)
	}
	if err := p.takeOver(ctx, url, progress); err != nil {
		_ = p.file.Close()
		unlock(p.lock)
		return nil, err
	}
	return p, nil
}

func (p *partial) takeOver(ctx context.Context, url string, progress func(done, total int64)) error {
	var old record
	state, err := os.ReadFile(p.statePath())
	resumes := err == nil && json.Unmarshal(state, &old) == nil && old.URL == url
	if err := p.checkFiles(old); err != nil {
		return err
	}
	oldFiles := layout{p.path, old.PartSize}
	if err := oldFiles.unpublish(old.Publishing); err != nil {
		return p.cannotWrite(err)
	}
	if err := p.checkFinal(); err != nil {
		return err
	}
	oldData := oldFiles.present(oldFiles.dataPath)
	switch {
	case !resumes:
		if err := removeAll(oldData); err != nil {
			return p.cannotWrite(err)
		}
		return p.restart(remoteFile{})
	case old.PartSize > 0 && old.PartSize != p.partSize && len(oldData) > 0:
		return fmt.Errorf("%s: its download began in parts of %d bytes; resume it with that size, or delete %s.*.partial",
			p.path, old.PartSize, p.path)
	}
	p.remote = old.remoteFile
	if p.partSize > 0 || old.PartSize > 0 {
		if err := p.checkCount(max(p.remote.Size, p.remote.VolumeSize)); err != nil {
			return fmt.Errorf("%s: %w", p.path, err)
		}
		if err := p.writeRecord(0); err != nil {
			return err
		}
	}
	if p.partSize > 0 {
		if err := p.cutIntoParts(); err != nil {
			return p.cannotWrite(err)
		}
	}
	return p.rehash(ctx, progress)
}

// openFile makes the file with the given index the one that grows.
func (p *partial) openFile(index int) (err error) {
	_ = p.file.Close()
	p.index = index
	p.file, err = os.OpenFile(p.dataPath(index), os.O_RDWR|os.O_CREATE, 0o644)
	return p.cannotWrite(err)
}

// room is how many more bytes the open file takes.
func (p *partial) room() int64 {
	if p.partSize == 0 {
		return math.MaxInt64
	}
	return int64(p.index+1)*p.partSize - p.length
}

// rehash reads the files up to the first that is not full, and drops whatever follows that.
func (p *partial) rehash(ctx context.Context, progress func(done, total int64)) error {
	err := p.openFile(0)
	for err == nil && ctx.Err() == nil {
		var n int64
		n, err = io.CopyN(p.hash, p.file, min(bufferSize, p.room()))
		p.length += n
		progress(p.length, max(p.remote.Size, p.remote.VolumeSize))
		switch {
		case errors.Is(err, io.EOF):
			return p.truncate()
		case err != nil:
			return fmt.Errorf("%w; delete it to start over", err)
		case p.room() > 0:
		case !hasBytes(p.dataPath(p.index + 1)):
			return p.truncate()
		default:
			err = p.openFile(p.index + 1)
		}
	}
	return cmp.Or(err, ctx.Err())
}

func hasBytes(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

// truncate drops every byte on disk after the download's length.
func (p *partial) truncate() error {
	if err := removeAll(p.present(p.dataPath)[p.index+1:]); err != nil {
		return p.cannotWrite(err)
	}
	return p.cannotWrite(errors.Join(p.file.Truncate(p.length-int64(p.index)*p.partSize), p.file.Sync()))
}

// restart empties the download and records that it is a download of remote.
func (p *partial) restart(remote remoteFile) error {
	if err := p.openFile(0); err != nil {
		return err
	}
	p.remote, p.length = remote, 0
	p.hash.Reset()
	if err := p.truncate(); err != nil {
		return err
	}
	return p.writeRecord(0)
}

func (p *partial) writeRecord(publishing int) error {
	state, err := json.Marshal(record{p.remote, p.partSize, publishing})
	if err == nil {
		err = os.WriteFile(p.statePath(), state, 0o644)
	}
	return p.cannotWrite(err)
}

func (p *partial) append(data []byte) error {
	for len(data) > 0 {
		if p.room() == 0 {
			if err := cmp.Or(p.checkCount(p.length+1), p.cannotWrite(p.file.Sync())); err != nil {
				return err
			}
			if err := p.openFile(p.index + 1); err != nil {
				return err
			}
		}
		n, err := p.file.WriteAt(data[:min(int64(len(data)), p.room())], p.length-int64(p.index)*p.partSize)
		p.hash.Write(data[:n])
		p.length += int64(n)
		if err != nil {
			return p.cannotWrite(err)
		}
		data = data[n:]
	}
	return nil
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
	if err := p.checkFinal(); err != nil {
		return err
	}
	if p.partSize > 0 {
		// Parts of two ISOs must never lie side by side.
		if err := removeAll(p.present(p.finalPath)); err != nil {
			return err
		}
		if err := p.writeRecord(p.index + 1); err != nil {
			return err
		}
	}
	// The first part comes last, so that the ISO is whole once that has its name.
	for index := p.index; index >= 0; index-- {
		if err := os.Rename(p.dataPath(index), p.finalPath(index)); err != nil {
			return err
		}
	}
	p.length = 0
	return nil
}

// close releases the lock. It leaves the files only if they hold bytes to resume from.
func (p *partial) close() {
	_ = p.file.Close()
	if p.length == 0 {
		_ = os.Remove(p.dataPath(0))
		_ = os.Remove(p.statePath())
	}
	unlock(p.lock)
}

func (p *partial) cannotWrite(err error) error {
	if err == nil {
		return nil
	}
	advice := "check its directory and free space"
	if errors.Is(err, syscall.EFBIG) {
		advice = "split the download into smaller parts, such as 4G for FAT32"
	}
	return fmt.Errorf("cannot write %s: %w; %s", p.dataPath(p.index), readerr.WithoutPath(err), advice)
}
