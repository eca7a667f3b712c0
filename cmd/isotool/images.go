package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const shortIDLength = 12

func newImagesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images SOURCE",
		Short: "List a release's images with their IDs and sizes",
		Long: "List a release's images with their IDs and sizes. The first run indexes the archives\n" +
			"into the cache, which serve, push and export then share. Exits 3 if an image is damaged.",
		Example: "  isotool images harvester-v1.8.0-amd64.iso",
		Args:    cli.NeedArgs(1, "SOURCE"),
	}
	client, format, cacheDir := addClientFlags(cmd), cli.AddOutputFlag(cmd), addCacheFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		release, err := client.openRelease(cmd, args[0])
		if err != nil {
			return err
		}
		defer release.Source().Close()
		indexer := repo.NewIndexer(*cacheDir, nil)
		defer indexer.Close()
		catalog := indexer.Catalog(release)
		failure := awaitIndex(cmd, catalog)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if archive, ok := errors.AsType[*repo.ArchiveError](failure); ok && archive.Temporary {
			return fmt.Errorf("%s: %w", release.Source().Name(), archive)
		}
		images := catalog.Images()
		if err := cli.PrintResult(cmd, *format, images, printImages); err != nil {
			return err
		}
		cmd.PrintErrf("The index takes %s in %s.\n", cli.Bytes(cacheSize(catalog)), indexer.CacheDir())
		return unavailable(release.Source().Name(), images, failure)
	}
	return cmd
}

func printImages(out *cli.Table, images api.Images) {
	out.Row("NAME", "ID", "GROUP", "LAYERS", "SIZE", "UNPACKED")
	layers := map[digest.Digest]api.Layer{}
	for _, image := range images.Images {
		var unpacked int64
		for _, layer := range image.Layers {
			unpacked += layer.UnpackedSize
			layers[layer.DiffID] = layer
		}
		out.Row(image.Name, image.ID.Encoded()[:shortIDLength], image.Group,
			strconv.Itoa(len(image.Layers)), cli.Bytes(image.Size()), cli.Bytes(unpacked))
	}
	for _, image := range images.Unavailable {
		out.Row(image.Name, "unavailable", image.Group, "-", "-", "-")
	}
	var size, unpacked int64
	for _, layer := range layers {
		size, unpacked = size+layer.Blob.Size, unpacked+layer.UnpackedSize
	}
	out.Row()
	out.Linef("%s in %s: %s, or %s unpacked.",
		english.Plural(len(images.Images), "image", ""), english.Plural(len(layers), "distinct layer", ""), cli.Bytes(size), cli.Bytes(unpacked))
}

func cacheSize(catalog *repo.Catalog) (size int64) {
	for _, archive := range catalog.Status() {
		size += archive.CacheBytes
	}
	return size
}

// unavailable turns damaged images and archives into the answer no, a line for each cause.
func unavailable(source string, images api.Images, failedArchives error) error {
	if len(images.Unavailable) == 0 && failedArchives != nil {
		return cli.AnswerNo(fmt.Errorf("%s: %w", source, failedArchives))
	}
	var reasons []string
	var faults []error
	for _, image := range images.Unavailable {
		if !slices.Contains(reasons, image.Reason) {
			reasons = append(reasons, image.Reason)
			faults = append(faults, fmt.Errorf("%s: %s", source, cli.Printable(image.Reason)))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return cli.AnswerNo(errors.Join(faults...))
}
