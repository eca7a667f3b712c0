package node

import (
	"errors"
	"fmt"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
)

var (
	// ErrHostRoot reports a Config.HostRoot that is not the node's root directory.
	ErrHostRoot = errors.New("wrong host root")
	// ErrNoSocket reports a Config.Socket that is missing or is not a socket.
	ErrNoSocket = errors.New("no containerd socket here")
	// ErrCorrupt reports bytes from the repo that are not what it declared. They are never kept.
	ErrCorrupt = transfer.ErrCorrupt
	// ErrNoProgress reports a preload during which nothing moved for Options.StallTimeout.
	ErrNoProgress = transfer.ErrNoProgress
	// ErrImagesVanish reports a preload that gave up because its images were removed again and again.
	ErrImagesVanish = errors.New("images keep vanishing from this node as they are loaded")
	// ErrNotRepaired reports a damaged blob that containerd kept in place of the sound copy that it was given.
	ErrNotRepaired = errors.New("is still damaged after it was fetched again")
	// ErrReleaseInstalled refuses an undo on a node that runs that release or a later one.
	ErrReleaseInstalled = errors.New("this node has already been upgraded")
	// ErrReleaseUnknown refuses an undo on a node whose release file cannot be read.
	ErrReleaseUnknown = errors.New("cannot tell which release this node runs")
	// ErrNotOnNode reports an image that was to be pinned and that the node lacks.
	ErrNotOnNode = errors.New("not on this node")
	// ErrReleaseNotChecked reports a cleanup that could not tell whether the node has been upgraded.
	ErrReleaseNotChecked = errors.New("cannot tell whether this node has been upgraded")
	// ErrRemovalFailed reports a cleanup or an undo in which some names could not be removed.
	ErrRemovalFailed = errors.New("could not be removed")
)

// VersionCheckError reports a node that runs another release than the one that a cleanup is
// for, or whose release file cannot be read.
type VersionCheckError struct {
	// Version is the release that the cleanup is for.
	Version string
	Err     error
}

func (e *VersionCheckError) Error() string {
	return fmt.Sprintf("%v; clean up once the node runs %s", e.Err, e.Version)
}

func (e *VersionCheckError) Unwrap() error { return e.Err }
