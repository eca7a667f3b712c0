package upgradepath

import (
	"cmp"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
)

// maxStops ends the chain of assumed minimums below an absurd version, such as v1.99999.0.
const maxStops = 500

// stop is a version that a way may pass through.
type stop struct {
	version, minimum string
	available        bool
}

// reachableFrom asks Harvester's version guard.
func (s stop) reachableFrom(cluster preload.Cluster) bool {
	verdict := s.verdict(cluster)
	return verdict.Eligible && verdict.Rule != metadata.RuleSameVersion
}

func (s stop) verdict(cluster preload.Cluster) metadata.Verdict {
	return metadata.CheckEligibility(metadata.Upgrade{Current: cluster.Version, Target: s.version, Minimum: s.minimum, AllowDevCurrent: cluster.AllowDev})
}

// stopsTo lists the newest release on the shelf and every older version that is known to exist, newest first.
func stopsTo(releases shelf, from string) []stop {
	var stops []stop
	for _, r := range releases {
		version := r.Info.Version()
		stops = append(stops, stop{version, cmp.Or(r.Info.Release["minUpgradableVersion"], assumedMinimum(version)), r.fault() == nil})
	}
	target := stops[0].version
	add := func(version string) {
		known := slices.ContainsFunc(stops, func(s stop) bool { return metadata.SameVersion(s.version, version) })
		if !known && parse(version) != nil && metadata.CompareVersions(version, target) < 0 {
			stops = append(stops, stop{version: version, minimum: assumedMinimum(version)})
		}
	}
	for version := range maps.Keys(publishedMinimums) {
		add(version)
	}
	if isPrerelease(from) {
		add(finalOf(parse(from))) // The guard lets a prerelease go nowhere else.
	}
	for i := 0; i < len(stops) && len(stops) < maxStops; i++ {
		add(stops[i].minimum)
	}
	slices.SortFunc(stops, func(a, b stop) int { return metadata.CompareVersions(b.version, a.version) })
	return stops
}

// bestWay returns the stops from the cluster's version to the first of stops, or nil if there is
// no way. It prefers the fewest missing releases, then the fewest upgrades, then the newest patches.
func bestWay(stops []stop, cluster preload.Cluster) []stop {
	// onward[i] is the best way that begins by installing stops[i]. It can only go on to newer stops.
	onward := [][]stop{{stops[0]}}
	best := func(from preload.Cluster) (way []stop) {
		for _, next := range onward {
			if next[0].reachableFrom(from) && (way == nil || cmp.Or(countMissing(next)-countMissing(way), len(next)-len(way)) < 0) {
				way = next
			}
		}
		return way
	}
	for _, s := range stops[1:] {
		if rest := best(preload.Cluster{Version: s.version}); rest != nil && !isPrerelease(s.version) {
			onward = append(onward, append([]stop{s}, rest...))
		}
	}
	return best(cluster)
}

func countMissing(way []stop) (missing int) {
	for _, s := range way {
		if !s.available {
			missing++
		}
	}
	return missing
}

// standIns names the other releases that could take the place of way[i], newest first.
func standIns(stops, way []stop, i int, from preload.Cluster) (versions []string) {
	if i == len(way)-1 {
		return nil
	}
	for _, s := range stops {
		if s != way[i] && !isPrerelease(s.version) && s.reachableFrom(from) && way[i+1].reachableFrom(preload.Cluster{Version: s.version}) {
			versions = append(versions, s.version)
		}
	}
	return versions
}
