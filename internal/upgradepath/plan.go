// Package upgradepath works out the whole way from a cluster's version to the newest of several
// releases. It reads nothing itself, so the command line, the API and the page give one answer.
package upgradepath

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Plan returns the way to the newest full release of the cluster's architecture. There must be at
// least one release.
func Plan(cluster preload.Cluster, releases []Release) api.UpgradePath {
	releases = slices.Clone(releases)
	slices.SortStableFunc(releases, func(a, b Release) int { return NewestFirst(a.Info, b.Info) })
	newest := max(0, slices.IndexFunc(releases, func(r Release) bool { return r.fits(cluster.Architecture) }))
	path := api.UpgradePath{
		Eligibility:      preload.CheckEligibility(releases[newest].Info, cluster),
		PathArchitecture: architectureOf(cluster, releases),
		Path:             []string{}, Hops: []api.Hop{}, Warnings: []string{}, Unused: []api.LeftOut{}, Unreadable: []api.LeftOut{},
	}
	cluster.Version = strings.TrimSpace(cluster.Version)
	usable, leftOut := newShelf(releases, path.PathArchitecture)
	if len(usable) == 0 {
		path.Summary = fmt.Sprintf("there is no full ISO for %s; get one", cmp.Or(path.PathArchitecture, "any architecture"))
	} else {
		addWay(&path, cluster, usable)
	}
	for i := range releases {
		r := &releases[i]
		if reason := cmp.Or(leftOut[r], whyUnused(r, cluster.Version, path.Path)); reason != "" {
			path.Unused = append(path.Unused, api.LeftOut{Source: r.Source, Reason: reason})
		}
		if warning := warningAbout(r, cluster, path.PathArchitecture, usable); warning != "" && !slices.Contains(path.Warnings, warning) {
			path.Warnings = append(path.Warnings, warning)
		}
	}
	return path
}

// warningAbout is empty unless leaving a release out may have given another way than the operator expects.
func warningAbout(r *Release, cluster preload.Cluster, architecture string, usable shelf) string {
	switch {
	case r.fits(architecture) && r.fault() != nil:
		return fmt.Sprintf("%s cannot be used: %v", r.Source, r.fault())
	case preload.CheckArchitecture(r.Info, architecture) == nil:
		return ""
	case cluster.Architecture == "":
		return fmt.Sprintf("the releases differ in architecture and the cluster's was not given, so this way is for %s and leaves out those for %s",
			architecture, r.Info.Architecture)
	case usable.find(r.Info.Version()) == nil:
		return fmt.Sprintf("%s is left out, since it is for %s and not for %s", r.Source, r.Info.Architecture, architecture)
	}
	return ""
}

// architectureOf returns the cluster's architecture as the releases spell it, or else that of the
// newest release that states one. A way never mixes architectures.
func architectureOf(cluster preload.Cluster, releases []Release) string {
	for _, r := range releases {
		if r.Info.Architecture != "" && preload.CheckArchitecture(r.Info, cluster.Architecture) == nil {
			return r.Info.Architecture
		}
	}
	return cluster.Architecture
}

func addWay(path *api.UpgradePath, cluster preload.Cluster, releases shelf) {
	stops := stopsTo(releases, cluster.Version)
	target := stops[0]
	verdict := target.verdict(cluster)
	if verdict.Rule == metadata.RuleSameVersion || metadata.SameVersion(cluster.Version, target.version) {
		path.Complete, path.Summary = true, fmt.Sprintf("%s is the newest release here, so there is nothing to install", target.version)
		return
	}
	way := bestWay(stops, cluster)
	if way == nil {
		path.Summary = fmt.Sprintf("no way leads to %s, the newest release here: %s", target.version, verdict.Reason)
		return
	}
	var advice []string
	from := cluster
	for i, next := range way {
		hop := api.Hop{From: from.Version, To: next.version, Available: next.available, Traps: trapsOf(from.Version, next.version)}
		if hop.Available {
			hop.Source = releases.find(hop.To).Source
			addBytes(&hop, releases)
		} else {
			hop.Advice = whatToGet(hop.To, path.PathArchitecture, releases, standIns(stops, way, i, from))
			hop.BytesUnknown = fmt.Sprintf("there is no usable ISO of %s", hop.To)
			advice = append(advice, hop.Advice)
		}
		path.Path, path.Hops = append(path.Path, hop.To), append(path.Hops, hop)
		from = preload.Cluster{Version: hop.To}
	}
	path.Summary = fmt.Sprintf("%s reaches %s in %s", cluster.Version, target.version, english.Plural(len(way), "upgrade", ""))
	if path.Complete = len(advice) == 0; !path.Complete {
		path.Summary += fmt.Sprintf(", but %s missing: %s", english.Plural(len(advice), "release is", "releases are"), strings.Join(advice, "; "))
	}
}

func whatToGet(version, architecture string, releases shelf, standIns []string) string {
	advice := "get the full ISO of " + version
	if architecture != "" {
		advice += " for " + architecture
	}
	if len(standIns) > 0 {
		advice += fmt.Sprintf(" (%s would also do)", english.WordSeries(standIns, "or"))
	}
	if unusable := releases.find(version); unusable != nil {
		advice += fmt.Sprintf(", since %s cannot be used", unusable.Source)
	}
	return advice
}

// whyUnused explains a release of the right kind and architecture. It is empty if the way installs it.
func whyUnused(r *Release, from string, path []string) string {
	switch version := r.Info.Version(); {
	case r.fault() != nil:
		return r.fault().Error()
	case slices.Contains(path, version):
		return ""
	case metadata.SameVersion(version, from):
		return "the cluster already runs " + version
	case isPrerelease(version):
		return version + " is a prerelease, which is never a step on the way"
	default:
		return "the way does not need " + version
	}
}
