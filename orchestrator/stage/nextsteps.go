package stage

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// The annotation with which Harvester skips its flat disk check.
const skipDiskCheck = "harvesterhci.io/skipGarbageCollectionThresholdCheck"

// nextSteps leads from the staged cluster through Harvester's own upgrade.
func (s *staging) nextSteps(ctx context.Context) []Step {
	release, mirror := s.report.Release, s.runner.Mirror
	var steps []Step
	if mirror.CAFile != "" {
		steps = append(steps, Step{Text: "Harvester downloads the ISO from the mirror, so add the mirror's CA to Harvester's setting additional-ca."})
	}
	if status, err := s.mirror.Status(ctx); err == nil && status.NeedsPassword {
		steps = append(steps, Step{Text: "The Version holds no password, so serve the ISO without one while Harvester downloads it."})
	}
	return append(steps,
		s.versionStep(ctx),
		Step{Text: "On the day, check that the nodes are still staged and that the cluster is fit.", Command: s.command("audit") + "\n" + s.command("preflight")},
		s.startStep(),
		Step{Text: fmt.Sprintf("Once every node runs %s, remove the old images and release the pins, which Harvester never does.", release), Command: s.command("cleanup") + " --yes"},
	)
}

func (s *staging) versionStep(ctx context.Context) Step {
	s.progress("", "asking the mirror for its Version")
	version, err := fetch.Resolve(ctx, s.http, s.mirror.URL()+"/version.yaml", fetch.Checksums{})
	var manifest []byte
	if err == nil {
		manifest, err = version.Render()
	}
	if err != nil {
		s.warn("the mirror gave no Version: %v", err)
		return Step{Text: fmt.Sprintf("Create the Version %s, with the URL of the release's ISO.", s.report.Release)}
	}
	return Step{Text: fmt.Sprintf("Offer %s to Harvester. The mirror must run while Harvester downloads the ISO.", version.Name), Command: piped("apply", string(manifest))}
}

func (s *staging) startStep() Step {
	const preload = " Leave the image preload on in the setting upgrade-config: it skips what is staged, and fills any gap."
	button := fmt.Sprintf("Press Upgrade on Harvester's dashboard, and choose %s.", s.report.Release)
	switch {
	case s.wayPast == "":
		return Step{Text: button + preload}
	case strings.HasSuffix(s.wayPast, "on the Upgrade"):
		return Step{
			Text:    "Start the upgrade with this in place of the Upgrade button, since Harvester's disk check counts the staged release twice." + preload,
			Command: piped("create", fmt.Sprintf(upgradeManifest, harvester.Namespace, skipDiskCheck, s.report.Release)),
		}
	}
	return Step{Text: fmt.Sprintf("To get past Harvester's disk check, %s. %s%s", s.wayPast, button, preload)}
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
func piped(verb, manifest string) string {
	return fmt.Sprintf("kubectl %s -f - <<'EOF'\n%sEOF", verb, manifest)
}

// command returns an upgrade-manager command for this mirror. It has no credentials.
func (s *staging) command(verb string) string {
	words := []string{"upgrade-manager", verb, shellQuote(s.mirror.URL())}
	if file := s.runner.Mirror.CAFile; file != "" {
		words = append(words, "--ca-file", shellQuote(file))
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
