package nodejob

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

const (
	leaseName     = "upgrade-repo-stage"
	leaseSeconds  = 20
	renewInterval = 2 * time.Second
)

// ErrLocked reports that another run is changing the cluster's nodes.
var ErrLocked = errors.New("another run is changing the nodes")

// Lock is a Lease that lets one run at a time change the nodes.
type Lock struct {
	api    client.Client
	holder string
	// stop ends the holder's work.
	stop         context.CancelCauseFunc
	stopRenewing context.CancelFunc
	renewing     sync.WaitGroup
}

// Lock takes the lock, and removes the Jobs that a killed holder left. It returns ErrLocked if the
// holder is alive, and calls onWait if it must wait to find out. The context ends, with ErrLocked as
// its cause, if the lock is lost. The caller calls Release.
func (r Runner) Lock(ctx context.Context, purpose string, onWait func(holder string)) (*Lock, context.Context, error) {
	host, _ := os.Hostname() // The name only helps people to find the holder.
	lock := &Lock{api: r.Client, holder: fmt.Sprintf("%s on %s (%s)", purpose, host, rand.String(5))}
	if err := lock.acquire(ctx, onWait); err != nil {
		return nil, nil, err
	}
	ctx, lock.stop = context.WithCancelCause(ctx)
	// The lock is held until Release, also while an interrupted run tidies up.
	var held context.Context
	held, lock.stopRenewing = context.WithCancel(context.WithoutCancel(ctx))
	lock.renewing.Go(func() { wait.UntilWithContext(held, lock.renew, renewInterval) })
	if err := sweep(ctx, r.Client, client.MatchingLabels{labelLocked: "true"}); err != nil {
		return nil, nil, errors.Join(err, lock.Release(ctx))
	}
	return lock, ctx, nil
}

// acquire takes a Lease that has not changed for its duration. It goes by what it sees and not by
// the Lease's times, because the holder's clock may differ from ours.
func (l *Lock) acquire(ctx context.Context, onWait func(holder string)) error {
	var seenVersion string
	var seenAt time.Time
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		lease, err := l.read(ctx)
		if apierrors.IsNotFound(err) {
			return wonRace(l.api.Create(ctx, l.claim(lease)))
		}
		if err != nil {
			return false, fmt.Errorf("read Lease %s: %w", leaseName, err)
		}
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		switch {
		case seenVersion == "":
			seenVersion, seenAt = lease.ResourceVersion, time.Now()
			onWait(holder)
		case seenVersion != lease.ResourceVersion:
			return false, fmt.Errorf("%w: %s; wait until it ends, or stop it", ErrLocked, holder)
		case time.Since(seenAt).Seconds() > float64(ptr.Deref(lease.Spec.LeaseDurationSeconds, leaseSeconds)):
			return wonRace(l.api.Update(ctx, l.claim(lease)))
		}
		return false, nil
	})
}

// wonRace judges a write of the Lease that another run may have made first.
func wonRace(err error) (bool, error) {
	switch {
	case err == nil:
		return true, nil
	case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err):
		return false, nil
	}
	return false, fmt.Errorf("take Lease %s: %w", leaseName, err)
}

func (l *Lock) read(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: harvester.Namespace, Name: leaseName}}
	return lease, l.api.Get(ctx, client.ObjectKeyFromObject(lease), lease)
}

func (l *Lock) claim(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &l.holder, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro())}
	return lease
}

func (l *Lock) holds(lease *coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == l.holder
}

// renew carries on through an outage of the API server, during which no Job can be started either.
func (l *Lock) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaseSeconds*time.Second/2)
	defer cancel()
	lease, err := l.read(ctx)
	switch {
	case apierrors.IsNotFound(err), err == nil && !l.holds(lease):
		l.stop(fmt.Errorf("%w: this run lost Lease %s and has stopped; run it again later", ErrLocked, leaseName))
	case err == nil:
		_ = l.api.Update(ctx, l.claim(lease)) // The next renewal tries again.
	}
}

// Release removes the Lease, unless another run has taken it.
func (l *Lock) Release(ctx context.Context) error {
	l.stop(nil)
	l.stopRenewing()
	l.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseSeconds*time.Second)
	defer cancel()
	// A renewal that was cut off may still arrive, and cause a conflict.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := l.read(ctx)
		if err != nil || !l.holds(lease) {
			return err
		}
		return l.api.Delete(ctx, lease, client.Preconditions{ResourceVersion: &lease.ResourceVersion})
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove Lease %s: %w; the next run takes it over", leaseName, err)
	}
	return nil
}
