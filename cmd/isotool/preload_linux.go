package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// preloadMemory is Go's soft memory limit during a preload. Decoding RKE2's archive takes 64 MiB.
	preloadMemory  = 110 << 20
	maxConcurrency = 32
)

type preloadCommand struct {
	*nodeFlags
	options              node.Options
	pinImages            []string
	unpin, unstage, undo bool
}

func newPreloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preload --repo URL",
		Short: "Load the release's images that this node lacks",
		Long: `Fetch the layers that this node lacks into its containerd, and name the images
for the kubelet. With --host-root, also place the RKE2 and agent archives.
It can be interrupted at any moment; running it again carries on.
It sets lost pins again. Layers that the node holds are hashed only with --deep.

Exits with 3, before it writes anything, if the result would not fit on the disk.`,
		Example: `  isotool preload --repo http://repo:8080 --host-root / --dry-run
  isotool preload --repo http://repo:8080 --host-root / --pin --limit-rate 20M
  isotool preload --repo http://repo:8080 --host-root / --undo
  isotool preload --unpin`,
		Args: cli.NeedArgs(0),
	}
	p := &preloadCommand{nodeFlags: addNodeFlags(cmd)}
	flags := cmd.Flags()
	flags.BoolVar(&p.options.DryRun, "dry-run", false, "only tell what it would fetch and whether that fits")
	flags.BoolVar(&p.options.Deep, "deep", false, "hash the layers and archives that the node holds, and replace the damaged ones")
	flags.BoolVar(&p.options.Unpack, "unpack", false, "also unpack the images, so that containers start sooner")
	flags.BoolVar(&p.options.Pin, "pin", false, "protect the images from the kubelet's collection until cleanup")
	flags.StringArrayVar(&p.pinImages, "pin-image", nil, "also pin this `IMAGE`, which is already on the node; needs no repo; may be repeated")
	flags.BoolVar(&p.unpin, "unpin", false, "release our pins instead of loading; needs no repo")
	flags.BoolVar(&p.unstage, "unstage", false, "remove the RKE2 archives that we placed instead of loading; needs no repo")
	flags.BoolVar(&p.undo, "undo", false, "take back what preloads of this release added, instead of loading")
	flags.IntVar(&p.options.Threshold, "threshold", preload.DefaultThreshold, "the disk use, in `PERCENT`, at which the kubelet collects images")
	flags.Var((*cli.ByteSize)(&p.options.Reserve), "reserve", "leave room for `SIZE` more on the same disk")
	flags.Var((*cli.ByteSize)(&p.options.BytesPerSecond), "limit-rate", "fetch at most `SIZE` a second, such as 20M")
	flags.IntVar(&p.options.Concurrency, "concurrency", node.DefaultConcurrency, "fetch this many layers at a time")
	cmd.RunE = p.run(p.checkUsage, func(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
		if p.undo {
			return p.takeBack(cmd, n, report)
		}
		if p.unpin || p.unstage {
			return p.unpinOrUnstage(cmd, n, report)
		}
		// Pinning comes first, so that a missing image is reported before anything is loaded.
		if err := p.pinNamed(cmd, n, report); err != nil || p.repoURL == "" {
			return err
		}
		return p.load(cmd, n, report)
	})
	return cmd
}

func (p *preloadCommand) checkUsage() error {
	for _, name := range p.pinImages {
		if _, err := metadata.NormalizeName(name); err != nil {
			return fmt.Errorf("--pin-image: %w", err)
		}
	}
	switch o := p.options; {
	case o.Threshold < 1 || o.Threshold > 100:
		return errors.New("--threshold must be from 1 to 100")
	case o.Concurrency < 1 || o.Concurrency > maxConcurrency:
		return fmt.Errorf("--concurrency must be from 1 to %d", maxConcurrency)
	case p.undo && (p.unpin || p.unstage || o.Pin || o.Unpack || o.Deep || len(p.pinImages) > 0):
		return errors.New("--undo does not go with --unpin, --unstage, --pin, --pin-image, --unpack or --deep")
	case o.Deep && (p.unpin || p.unstage || p.repoURL == ""):
		return errors.New("--deep needs --repo, and does not go with --unpin or --unstage")
	case (p.unpin || p.unstage) && (o.Pin || o.Unpack || o.DryRun || len(p.pinImages) > 0):
		return errors.New("--unpin and --unstage do not go with --pin, --pin-image, --unpack or --dry-run")
	case p.unstage && p.config.HostRoot == "":
		return errors.New("--unstage needs --host-root")
	case p.unpin, p.unstage, len(p.pinImages) > 0 && p.repoURL == "" && !o.DryRun:
		return nil
	}
	return p.needRepo()
}

func (p *preloadCommand) pinNamed(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
	if len(p.pinImages) == 0 {
		return nil
	}
	pin := n.PinImages
	if p.options.DryRun {
		pin = n.CheckImages
	}
	if err := pin(cmd.Context(), p.pinImages); errors.Is(err, node.ErrNotOnNode) {
		return cli.AnswerNo(err)
	} else if err != nil || p.repoURL != "" {
		return err
	}
	report.Images, report.Changed, report.Message = len(p.pinImages), len(p.pinImages), "pinned "+english.Plural(len(p.pinImages), "image", "")
	return cli.PrintResult(cmd, *p.format, *report, func(out *cli.Table, report api.NodeReport) { out.Linef("Done: %s.", report.Message) })
}

func (p *preloadCommand) unpinOrUnstage(cmd *cobra.Command, n *node.Node, report *api.NodeReport) (err error) {
	report.Verb = "unpin"
	result := api.UnpinResult{Released: []string{}, StillPinned: []string{}, Unstaged: []string{}}
	if p.unpin {
		if result, err = n.Unpin(cmd.Context()); err != nil {
			return err
		}
	}
	if p.unstage {
		if result.Unstaged, err = n.Unstage(); err != nil {
			return err
		}
	}
	report.Images, report.Changed = len(result.Released), len(result.Released)
	report.Message = fmt.Sprintf("released %s (%d still held by RKE2), removed %s",
		english.Plural(len(result.Released), "pin", ""), len(result.StillPinned), english.Plural(len(result.Unstaged), "staged file", ""))
	return cli.PrintResult(cmd, *p.format, result, func(out *cli.Table, _ api.UnpinResult) { out.Linef("Done: %s.", report.Message) })
}

func (p *preloadCommand) load(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
	client, err := p.openRepo(cmd)
	if err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(preloadMemory))
	}
	p.options.StallTimeout, p.options.Progress = p.stallTimeout, new(node.Progress)
	stop := cli.ShowProgress(cmd, "fetching", p.options.Progress.Bytes)
	result, err := n.Preload(cmd.Context(), client, p.options)
	stop()
	err = p.explainStall(err)

	report.DryRun, report.Images, report.Changed = result.DryRun, len(result.Images), countState(result, api.ImageLoaded)
	report.BytesFetched, report.BytesReused, report.Message = result.BytesFetched, result.BytesReused, preloadSummary(result)
	report.LayersHashed, report.LostPins = result.LayersHashed, len(result.LostPins)
	report.Message = strings.Join(append([]string{report.Message}, preloadNotes(result)...), "; ")
	if result.Disk.ThresholdPercent > 0 {
		report.Disk = &result.Disk
	}
	if _, noRoom := errors.AsType[*preload.NoRoomError](err); noRoom {
		err = cli.AnswerNo(err)
	}
	if err != nil && (report.Disk == nil || !result.DryRun && *p.format == cli.Text) {
		return err
	}
	return cli.PrintVerdict(cmd, *p.format, result, renderPreload, err)
}

func countState(result api.PreloadResult, state api.ImageState) (n int) {
	for _, image := range result.Images {
		if image.State == state {
			n++
		}
	}
	return n
}

func preloadSummary(result api.PreloadResult) string {
	present := countState(result, api.ImagePresent)
	if result.DryRun {
		return fmt.Sprintf("%d of %s to load, %s to fetch; %s", len(result.Images)-present,
			english.Plural(len(result.Images), "image", ""), cli.Bytes(result.BytesToFetch), diskSummary(result.Disk))
	}
	return fmt.Sprintf("loaded %s, %d already present; fetched %s, reused %s", english.Plural(countState(result, api.ImageLoaded), "image", ""),
		present, cli.Bytes(result.BytesFetched), cli.Bytes(result.BytesReused))
}

// preloadNotes says what was not looked at, and what was mended besides the images.
func preloadNotes(result api.PreloadResult) (notes []string) {
	if lost := english.Plural(len(result.LostPins), "lost pin", ""); len(result.LostPins) > 0 && result.DryRun {
		notes = append(notes, lost+" to set again")
	} else if len(result.LostPins) > 0 {
		notes = append(notes, "set "+lost+" again")
	}
	if !result.Disk.Measured && !result.DryRun {
		notes = append(notes, diskSummary(result.Disk))
	}
	if !result.LayersHashed {
		notes = append(notes, "layers were not hashed, except those fetched; --deep hashes them all")
	}
	return notes
}

func diskSummary(disk api.Disk) string {
	if !disk.Measured {
		return "disk use not measured, since containerd's directory is not visible from here; give --host-root"
	}
	return fmt.Sprintf("disk use %.1f%% afterwards, threshold %d%%", disk.PercentAfter, disk.ThresholdPercent)
}

func renderPreload(out *cli.Table, result api.PreloadResult) {
	if countState(result, api.ImagePresent) < len(result.Images) {
		out.Row("IMAGE", "STATE", "FETCH")
		for _, image := range result.Images {
			if image.State != api.ImagePresent {
				out.Row(image.Name, string(image.State), cli.Bytes(image.BytesToFetch))
			}
		}
		out.Row()
	}
	if result.DryRun {
		renderEstimate(out, result)
	} else {
		for _, file := range result.Staged {
			out.Linef("Placed %s", file)
		}
		out.Linef("Done: %s.", preloadSummary(result))
	}
	for _, note := range preloadNotes(result) {
		out.Linef("Note: %s.", note)
	}
}

func renderEstimate(out *cli.Table, result api.PreloadResult) {
	disk := result.Disk
	out.Row("To fetch:", fmt.Sprintf("%s (%s reused)", cli.Bytes(result.BytesToFetch), cli.Bytes(result.BytesReused)))
	out.Row("Once unpacked:", cli.Bytes(result.BytesUnpacked)+" more, if every image runs here")
	out.Row("Room needed:", fmt.Sprintf("%s (images %s, staged archives %s, unpacking %s, reserve %s)", cli.Bytes(disk.Needed),
		cli.Bytes(disk.Content), cli.Bytes(disk.Staged), cli.Bytes(disk.Unpack), cli.Bytes(disk.Extra)))
	if disk.Measured {
		out.Row("Disk:", fmt.Sprintf("%s of %s used at %s", cli.Bytes(disk.Used), cli.Bytes(disk.Capacity), disk.Path))
	}
	out.Row("Result:", diskSummary(disk))
}
