package stage

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
)

// nextSteps leads from the staged cluster through Harvester's own upgrade.
func (s *staging) nextSteps(ctx context.Context) []Step {
	if len(s.chosen) < len(s.all) {
		return []Step{{Text: "Run this on the whole cluster, which skips what is staged and gives the steps for the upgrade.", Command: s.command("stage")}}
	}
	s.progress("", "asking the mirror for its Version")
	steps := []Step{{
		Text:    "On the day, check that the nodes are still staged and that the cluster is fit.",
		Command: s.command("audit") + "\n" + s.command("preflight"),
	}}
	if s.needsPassword {
		steps = append(steps, Step{Text: "The Version holds no password, so run the mirror without --htpasswd while Harvester downloads the ISO."})
	}
	if strings.HasPrefix(s.mirror.URL(), "https:") && s.runner.Mirror.CAFile != "" {
		steps = append(steps, s.trustStep())
	}
	steps = append(steps, s.versionStep(ctx))
	steps = append(steps, s.startSteps()...)
	return append(steps, Step{
		Text:    fmt.Sprintf("Once every node runs %s, remove the old images and release the pins, which Harvester never does.", s.report.Release),
		Command: s.command("cleanup") + " --yes",
	})
}

// trustStep follows harvester/harvester. From v1.7.0 CDI's importer downloads the ISO
// (pkg/controller/master/upgrade/upgrade_repo.go), and only from v1.9.0-rc1 is it given the setting
// additional-ca (pkg/image/cdi/cdi.go).
func (s *staging) trustStep() Step {
	if running := s.report.Running; metadata.CompareVersions(running, "v1.7.0-rc1") >= 0 && metadata.CompareVersions(running, "v1.9.0-rc1") < 0 {
		return Step{Text: fmt.Sprintf("Harvester %s downloads the ISO without its setting additional-ca, so it will not trust the mirror's CA. "+
			"Run the mirror without TLS for that download, and change https to http in the Version below.", running)}
	}
	return Step{Text: "Harvester downloads the ISO from the mirror, so add the mirror's CA to Harvester's setting additional-ca."}
}

// versionStep is for the day too, because a cluster that reaches the upgrade checker can replace
// its Versions once an hour (pkg/controller/master/upgrade/version_syncer.go).
func (s *staging) versionStep(ctx context.Context) Step {
	version, err := fetch.LoadVersion(ctx, s.http, s.mirror.URL()+"/version.yaml")
	var manifest []byte
	if err == nil {
		manifest, err = version.Render()
	}
	if err != nil {
		s.warn("the mirror gave no Version: %v", err)
		return Step{Text: fmt.Sprintf("Create the Version %s in %s, with the ISO's URL as isoURL and its SHA-512 as isoChecksum.", s.report.Release, harvester.Namespace)}
	}
	return Step{
		Text: fmt.Sprintf("Offer %s to Harvester just before you upgrade, since its hourly upgrade check can replace the Version. "+
			"The mirror must run while Harvester downloads the ISO.", version.Name),
		Command: s.piped("apply", string(manifest)),
	}
}

// startSteps start the upgrade, past Harvester's disk check if that will refuse the staged cluster.
func (s *staging) startSteps() []Step {
	const (
		countsTwice = "Harvester's disk check counts the staged release twice"
		preload     = " Leave the image preload on in the setting upgrade-config: it skips what is staged, and fills any gap."
	)
	release := s.report.Release
	button := Step{Text: fmt.Sprintf("Press Upgrade on Harvester's dashboard, and choose %s.", release) + preload}
	if s.wayPast == "" {
		return []Step{button}
	}
	switch nodedisk.SkipAnnotationKind(s.report.Running) {
	case harvester.Upgrades.GVK.Kind:
		return []Step{{
			Text:    countsTwice + ", so start the upgrade with this in place of the Upgrade button." + preload,
			Command: s.piped("create", fmt.Sprintf(upgradeManifest, harvester.Namespace, nodedisk.SkipAnnotation, release)),
		}}
	case harvester.Versions.GVK.Kind:
		return []Step{{
			Text:    countsTwice + ", so turn it off.",
			Command: s.onCluster("kubectl", "-n", harvester.Namespace, "annotate", "--overwrite", "versions.harvesterhci.io", release, nodedisk.SkipAnnotation+"=true"),
		}, button}
	}
	return []Step{{Text: fmt.Sprintf("%s. To get past it, %s.", countsTwice, s.wayPast)}, button}
}

const upgradeManifest = `apiVersion: harvesterhci.io/v1beta1
kind: Upgrade
metadata:
  generateName: hvst-upgrade-
  namespace: %s
  annotations:
    %s: "true"
spec:
  version: %q
`

// piped returns a kubectl command that reads the manifest as it stands, with nothing expanded.
func (s *staging) piped(verb, manifest string) string {
	return fmt.Sprintf("%s -f - <<'EOF'\n%sEOF", s.onCluster("kubectl", verb), manifest)
}

// command returns an upgrade-manager command for this mirror. It never holds the password.
func (s *staging) command(verb string) string {
	mirror := s.runner.Mirror
	words := []string{"upgrade-manager", verb, s.mirror.URL()}
	if mirror.CAFile != "" {
		words = append(words, "--ca-file", mirror.CAFile)
	}
	if username, _ := mirror.Credentials(); s.needsPassword {
		words = append(words, "--username", username, "--password-file", "FILE")
	}
	return s.onCluster(words...)
}

// onCluster returns a command line that reaches the cluster that was staged.
func (s *staging) onCluster(words ...string) string {
	words = slices.Concat(words, s.ClusterFlags)
	for i, word := range words {
		words[i] = shellQuote(word)
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
