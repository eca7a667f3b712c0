//go:build bench

package bench

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const manyImages = 2000

// listDrawn yields the milliseconds from the start of navigation until a frame with every row
// has been drawn. A timer set in an animation frame runs after that frame.
const listDrawn = `new Promise((resolve) => {
	const check = () => document.querySelectorAll(".rows > div > details").length === %d
		? setTimeout(() => resolve(performance.now()))
		: requestAnimationFrame(check);
	requestAnimationFrame(check);
})`

// manyImageRelease gives each image five layers, two of which other images share.
func manyImageRelease() repotest.Release {
	release := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d", Group: "rke2"}}}
	for i := range uint64(manyImages) {
		image := repotest.Image{Name: fmt.Sprintf("docker.io/team%d/application-%d:v1.%d.0", i%40, i, i%9)}
		for _, seed := range []uint64{i % 3, 3 + i%50, 100 + 3*i, 101 + 3*i, 102 + 3*i} {
			image.Layers = append(image.Layers, repotest.NewLayer(seed, 100+int(seed%2000)))
		}
		archive := &release.Archives[i%4]
		archive.Images = append(archive.Images, image)
	}
	return release
}

func TestPageImageList(t *testing.T) {
	server := harness.Serve(t, manyImageRelease().Dir(t))
	server.AwaitOK(t, "/readyz/registry")
	took := medians(5, func() (milliseconds float64) {
		t.Run("new browser", func(t *testing.T) {
			tab := browser.Open(t)
			tab.Do(chromedp.Navigate(server.URL + "/#/images"))
			milliseconds = browser.Evaluate[float64](tab, fmt.Sprintf(listDrawn, manyImages))
			t.Logf("%.0f ms", milliseconds)
		})
		return milliseconds
	})[0]
	report(t, "The page lists 2,000 images", fmt.Sprintf("%.0f ms", took), "under 1 s", took < 1000)
}
