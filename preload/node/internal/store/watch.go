//go:build linux

package store

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	eventtypes "github.com/containerd/containerd/api/events"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// markTimeout is how long a mark may take to come back before a Watch gives up on the events.
const markTimeout = 10 * time.Second

// Watch proves that an earlier look at the node still holds, at a cost that does not grow with
// the number of images. Listing them all before each removal would take quadratic time.
//
// containerd announces each change of a name before it answers the caller, and delivers events in
// order. So a Watch publishes an event of its own, a mark. When that comes back, it has seen every
// change that was made before. It is not safe for concurrent use.
type Watch struct {
	store  *Store
	events <-chan *events.Envelope
	errs   <-chan error
	// markPrefix and a number make the topic of a mark. marks counts them.
	markPrefix string
	marks      int
	// quiet reports that a mark came back, and that nobody else has changed a name since.
	quiet bool
	// broken reports that events may have been lost, after which nothing is proved.
	broken bool
	// removed holds the names that we removed and whose events have yet to arrive.
	removed map[string]bool
}

// Watch follows the changes to the node's image names until stop is called.
func (s *Store) Watch(ctx context.Context) (w *Watch, stop func()) {
	ctx, stop = context.WithCancel(ctx)
	w = &Watch{store: s, markPrefix: "/upgrade-repo/" + rand.Text() + "/", removed: map[string]bool{}}
	w.events, w.errs = s.client.EventService().Subscribe(ctx, `topic~="^/images/"`, `topic~="^`+w.markPrefix+`"`)
	return w, stop
}

// RemoveImage is the Store's, and does not count as a change.
func (w *Watch) RemoveImage(ctx context.Context, record images.Image) error {
	w.removed[record.Name] = true
	return w.store.RemoveImage(ctx, record)
}

// Unchanged reports whether the node's names, pins and containers are those of state, but for our
// own removals. It reads the containers and the given names again, and knows the rest from events.
//
// It says no the first time, and whenever it cannot tell. The caller must then Refresh, and pass
// that State from then on.
func (w *Watch) Unchanged(ctx context.Context, state *State, names []string) bool {
	if !w.catchUp(ctx) {
		return false
	}
	for _, name := range names {
		now, err := w.store.images.Get(ctx, name)
		then := state.Records[name]
		if err != nil && !errdefs.IsNotFound(err) ||
			now.Target.Digest != then.Target.Digest || !now.CreatedAt.Equal(then.CreatedAt) || !maps.Equal(now.Labels, then.Labels) {
			return false
		}
	}
	now := &State{store: w.store}
	return now.listContainers(ctx) == nil && slices.Equal(now.Containers, state.Containers)
}

// catchUp reads the events up to this moment, and reports whether nobody else has changed a name
// since the last call.
func (w *Watch) catchUp(ctx context.Context) bool {
	w.marks++
	mark := w.markPrefix + strconv.Itoa(w.marks)
	w.broken = w.broken || w.store.client.EventService().Publish(ctx, mark, &emptypb.Empty{}) != nil
	// The first mark can overtake the subscription and be lost, so it is not waited for.
	if w.marks == 1 {
		return false
	}
	for timeout := time.After(markTimeout); !w.broken; {
		select {
		case event := <-w.events:
			if !strings.HasPrefix(event.Topic, w.markPrefix) {
				w.quiet = w.isOurRemoval(event) && w.quiet
				continue
			}
			wasQuiet := w.quiet
			if w.quiet = true; event.Topic == mark {
				return wasQuiet
			}
		case <-w.errs:
			w.broken = true
		case <-timeout:
			w.broken = true
		}
	}
	return false
}

func (w *Watch) isOurRemoval(event *events.Envelope) bool {
	var removal eventtypes.ImageDelete
	if event.Topic != "/images/delete" || proto.Unmarshal(event.Event.GetValue(), &removal) != nil || !w.removed[removal.GetName()] {
		return false
	}
	delete(w.removed, removal.GetName())
	return true
}
