package health

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

const storageNetworkSetting, rwxNetworkSetting = "storage-network", "rwx-network"

// network is a range from which Whereabouts gives addresses to Longhorn's pods.
type network struct {
	Range   string   `json:"range"`
	Exclude []string `json:"exclude"`
}

// rwxConfig is the Setting rwx-network, which Harvester has from v1.8.
type rwxConfig struct {
	Shared  bool     `json:"share-storage-network"`
	Network *network `json:"network"`
}

// storageNetwork follows check.sh:1162-1232. Longhorn starts its new managers before it stops the
// old ones, so each needs a second address for a while.
func (c *Checker) storageNetwork(ctx context.Context) finding.Check {
	storage, err := decodeSetting[*network](ctx, c, storageNetworkSetting)
	if err != nil {
		return finding.Unreadable(err)
	}
	shared, err := c.rwxSharesStorageNetwork(ctx)
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case storage == nil && shared:
		return finding.Failed("RWX volumes are set to use the storage network, but the Setting "+storageNetworkSetting+" is empty",
			"set a storage network, or stop sharing it", storageNetworkSetting)
	case storage == nil:
		return finding.Skipped("the cluster has no storage network")
	}
	needed := 0
	if shared {
		needed++ // This one is for the volume that holds the upgrade's ISO.
	}
	for _, kind := range []harvester.Kind[harvester.Object]{harvester.InstanceManagers, harvester.BackingImageManagers} {
		managers, err := kind.ListStrict(ctx, c.reader)
		if err != nil {
			return finding.Unreadable(err)
		}
		needed += len(managers)
	}
	return c.checkFreeAddresses(ctx, storageNetworkSetting, *storage, needed)
}

// rwxSharesStorageNetwork follows check.sh:1131-1153. Before v1.8 the choice was a Setting of Longhorn.
func (c *Checker) rwxSharesStorageNetwork(ctx context.Context) (bool, error) {
	rwx, err := decodeSetting[*rwxConfig](ctx, c, rwxNetworkSetting)
	if err != nil {
		return false, err
	}
	if rwx != nil {
		return rwx.Shared, nil
	}
	setting, err := harvester.LonghornSettings.FindStrict(ctx, c.reader, "storage-network-for-rwx-volume-enabled")
	return setting.Effective() == "true", err
}

// rwxNetwork follows check.sh:1237-1279. The volume that holds the upgrade's ISO needs one address.
func (c *Checker) rwxNetwork(ctx context.Context) finding.Check {
	rwx, err := decodeSetting[rwxConfig](ctx, c, rwxNetworkSetting)
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case rwx.Shared || rwx.Network == nil:
		return finding.Skipped("the cluster has no separate network for RWX volumes")
	}
	return c.checkFreeAddresses(ctx, rwxNetworkSetting, *rwx.Network, 1)
}

// checkFreeAddresses follows check.sh:1091-1126.
func (c *Checker) checkFreeAddresses(ctx context.Context, setting string, n network, needed int) finding.Check {
	usable, err := n.usableAddresses()
	if err != nil {
		return finding.Failed(fmt.Sprintf("the Setting %s is invalid: %v", setting, err), "correct it", setting)
	}
	poolName := strings.ReplaceAll(n.Range, "/", "-")
	pool, err := harvester.IPPools.FindStrict(ctx, c.reader, poolName)
	if err != nil {
		return finding.Unreadable(err)
	}
	free := usable
	if pool != nil {
		free = max(0, usable-int64(len(pool.Spec.Allocations)))
	}
	message := fmt.Sprintf("the range %s of the Setting %s has %d of %d addresses free, and the upgrade needs %d", n.Range, setting, free, usable, needed)
	switch {
	case free < int64(needed):
		return finding.Failed(message, "widen the range, exclude less of it, or stop workloads that use it", setting)
	case pool == nil:
		return finding.Warned(fmt.Sprintf("the Setting %s has no IPPool kube-system/%s, so the addresses in use were not counted", setting, poolName),
			"check that no pod uses the range yet", setting)
	}
	return finding.Passed("%s", message)
}

// usableAddresses counts the range's addresses, without its first, its last and the excluded ones.
// It follows check.sh:967-1032.
func (n network) usableAddresses() (int64, error) {
	whole, err := parseSpan(n.Range)
	if err != nil {
		return 0, err
	}
	excluded := make([]span, len(n.Exclude))
	for i, cidr := range n.Exclude {
		if excluded[i], err = parseSpan(cidr); err != nil {
			return 0, err
		}
	}
	slices.SortFunc(excluded, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var count int64
	next, end := whole.start+1, whole.end-1
	for _, gap := range excluded {
		count += max(0, min(gap.start, end)-next)
		next = max(next, gap.end)
	}
	return count + max(0, end-next), nil
}

// span holds the IPv4 addresses from start up to, but without, end.
type span struct{ start, end int64 }

func parseSpan(cidr string) (span, error) {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil || !prefix.Addr().Is4() {
		return span{}, fmt.Errorf("%q is not an IPv4 range in CIDR notation", cidr)
	}
	start := int64(binary.BigEndian.Uint32(prefix.Masked().Addr().AsSlice()))
	return span{start, start + 1<<(32-prefix.Bits())}, nil
}
