//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

// maxOverWire is how much longer than its bytes need a preload may take.
const maxOverWire = 1.15

// TestShapedLink takes nodes from the old release of the minor pair to the new one, over a link
// that they share.
func TestShapedLink(t *testing.T) {
	p := minorPair(t)
	b := newLinkBench(t, p.new, installedNode(t, p.old))
	for _, rate := range []struct {
		name          string
		bitsPerSecond int64
		// rounds is for one node. A longer run varies less, so the others run once.
		rounds int
	}{{"1Gbit", 1e9, 3}, {"300Mbit", 300e6, 1}} {
		t.Run(rate.name, func(t *testing.T) {
			b.link.shape(rate.bitsPerSecond)
			b.label, b.bitsPerSecond = rate.name+"/s", rate.bitsPerSecond
			t.Run("one", func(t *testing.T) { b.compareOneNode(t, rate.rounds) })
			t.Run("three", b.compareThreeNodes)
		})
	}
}

type linkBench struct {
	link link
	// installed is the containerd root that each node starts from.
	installed     string
	mirrorURL     string
	peer          harvesterWay
	label         string
	bitsPerSecond int64
}

func newLinkBench(t *testing.T, release harness.Made, installed string) *linkBench {
	warm(t, append(archivesOf(t, release), release.ISO)...)
	l := newLink(t)
	mirror := harness.StartServe(t, l.mirror.command(harness.ServeCommand(t, release.ISO, "--listen", mirrorIP+":8080")))
	l.mirror.enter(t, func() {
		harness.NginxWith(t, func(loopback string) string {
			return fmt.Sprintf("sendfile on; tcp_nopush on; server { listen %s; listen %s:80; root %s; }", loopback, mirrorIP, release.Tree)
		})
	})
	l.nodes.run(t, "curl -fs --retry 600 --retry-delay 1 %s/readyz/registry", mirror.URL)
	return &linkBench{
		link: l, installed: installed, mirrorURL: mirror.URL,
		peer: harvesterWay{"http://" + mirrorIP, describe(t, release.ISO).Archives},
	}
}

// host is a node's containerd and its root directory.
type host struct {
	*harness.Containerd
	root string
}

// step returns a command for a node to run.
type step func(host) *exec.Cmd

func (b *linkBench) preload(h host) *exec.Cmd {
	return exec.Command(harness.Isotool, "preload", "--repo", b.mirrorURL, "--containerd", h.Socket, "--threshold", "100")
}

// stage is the preload that upgrade-manager runs.
func (b *linkBench) stage(h host) *exec.Cmd {
	cmd := b.preload(h)
	cmd.Args = append(cmd.Args, "--host-root", h.root, "--pin")
	return cmd
}

func (b *linkBench) peerImport(h host) *exec.Cmd { return b.peer.importArchives(h.Containerd) }

func (b *linkBench) peerCopy(h host) *exec.Cmd { return b.peer.copyArchives(h.root) }

func (b *linkBench) compareOneNode(t *testing.T, rounds int) {
	var imports, copies, leftByPreload, leftByStage crossing
	b.onHosts(t, 1, func(hosts []host) { imports, copies = b.cross(t, hosts, b.peerImport), b.cross(t, hosts, b.peerCopy) })
	// ours also runs Harvester's preload afterwards, as the upgrade would.
	ours := func(load step, left *crossing) crossing {
		runs := make([]crossing, rounds)
		for i := range runs {
			b.onHosts(t, 1, func(hosts []host) {
				if runs[i] = b.cross(t, hosts, load); i == 0 {
					*left = b.cross(t, hosts, b.peerImport, b.peerCopy)
				}
			})
		}
		return medianBy(runs, func(c crossing) time.Duration { return c.took })
	}
	b.report(t, "one node", ours(b.preload, &leftByPreload), imports)
	b.report(t, "one node with `--host-root`", ours(b.stage, &leftByStage), imports.plus(copies))
	fmt.Printf("| %s, curl alone | %s | | |\n", b.label, copies)
	b.reportWindow(t, "one node", leftByStage, imports.plus(copies))
	fmt.Printf("| The same, staged without `--host-root` | %.1f s, %.0f MiB | | |\n", leftByPreload.took.Seconds(), mib(leftByPreload.bytes))
}

func (b *linkBench) compareThreeNodes(t *testing.T) {
	var ours, left, peer crossing
	b.onHosts(t, 3, func(hosts []host) { peer = b.cross(t, hosts, b.peerImport, b.peerCopy) })
	b.onHosts(t, 3, func(hosts []host) {
		ours, left = b.cross(t, hosts, b.stage), b.cross(t, hosts, b.peerImport, b.peerCopy)
	})
	b.report(t, "three nodes at once with `--host-root`", ours, peer)
	b.reportWindow(t, "three nodes at once", left, peer)
}

func (b *linkBench) report(t *testing.T, nodes string, ours, peer crossing) {
	report(t, b.label+", "+nodes, fmt.Sprintf("%s; %.1f times faster than %s", ours, peer.took.Seconds()/ours.took.Seconds(), peer),
		fmt.Sprintf("at most %.2f times what its bytes need", maxOverWire), ours.overWire() <= maxOverWire)
}

// reportWindow gives the time that Harvester's own preload takes during the upgrade.
func (b *linkBench) reportWindow(t *testing.T, nodes string, staged, unstaged crossing) {
	report(t, b.label+", left in the window, "+nodes,
		fmt.Sprintf("staged %.2f s, %.0f KiB; not staged %.1f s, %.0f MiB",
			staged.took.Seconds(), float64(staged.bytes)/(1<<10), unstaged.took.Seconds(), mib(unstaged.bytes)),
		"staged, under 1 MiB", staged.bytes < 1<<20)
}

func (b *linkBench) onHosts(t *testing.T, count int, work func([]host)) {
	hosts := make([]host, count)
	for i := range hosts {
		containerd, remove := newNode(t, b.installed)
		defer remove()
		hosts[i] = host{containerd, harness.OpenDir(t)}
		defer os.RemoveAll(hosts[i].root)
	}
	work(hosts)
}

// cross has all hosts run the steps at once, and times them until the last has finished.
func (b *linkBench) cross(t *testing.T, hosts []host, steps ...step) (c crossing) {
	harness.Run(t, "sync")
	before := b.link.sent()
	c.took = timed(func() {
		var group errgroup.Group
		for _, h := range hosts {
			group.Go(func() error {
				for _, step := range steps {
					if _, err := testkit.Output(b.link.nodes.command(step(h))); err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
	})
	c.bytes = b.link.sent() - before
	c.needed = time.Duration(float64(8*c.bytes) / float64(b.bitsPerSecond) * float64(time.Second))
	require.Greater(t, c.overWire(), 0.98, "the link carried more than its rate")
	return c
}

// crossing is the time that some work took, its bytes on the wire, and the time that those need.
type crossing struct {
	took, needed time.Duration
	bytes        int64
}

func (c crossing) overWire() float64 { return c.took.Seconds() / c.needed.Seconds() }

func (c crossing) plus(next crossing) crossing {
	return crossing{c.took + next.took, c.needed + next.needed, c.bytes + next.bytes}
}

func (c crossing) String() string {
	return fmt.Sprintf("%.1f s, %.3f times the %.1f s that %.0f MiB need", c.took.Seconds(), c.overWire(), c.needed.Seconds(), mib(c.bytes))
}
