package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

type serveFlags struct {
	client        *clientFlags
	listen        string
	sum, cacheDir *string
	layers, index *string
	externalURL   string
	ifMatch       string
	config        server.Config
}

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve SOURCE...",
		Short: "Serve releases as an upgrade repo and an OCI registry",
		Long: "Serve releases as an upgrade repo and a read-only OCI registry, with no mount and no import.\n" +
			"A SOURCE may also be a folder of ISOs. With several releases, the registry holds the images\n" +
			"of all of them and the other routes serve the newest. Each release also has all routes\n" +
			"under /releases/VERSION.\n\n" +
			"ISOs in a folder, and extras, may be added, replaced and removed while it runs. SIGHUP makes\n" +
			"it look at once.",
		Example: "  isotool serve harvester-v1.8.0-amd64.iso\n" +
			"  isotool serve /srv/isos --extra upgrade-repo.tar --tls-cert tls.crt --tls-key tls.key",
		Args: cli.NeedArgs(-1, "SOURCE"),
	}
	f := &serveFlags{client: addClientFlags(cmd), sum: addChecksumFlag(cmd), cacheDir: addCacheFlag(cmd)}
	f.layers = cli.AddChoiceFlag(cmd, "layers", "the layers that tags resolve to", "zstd", "original")
	f.index = cli.AddChoiceFlag(cmd, "index", "index at once, or at the first request that needs it", "eager", "lazy")
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", ":8080", "listen on this `ADDRESS`")
	flags.StringVar(&f.externalURL, "external-url", "", "the `URL` by which clients reach the server through a proxy")
	flags.StringVar(&f.ifMatch, "if-match", "", "serve a URL only while it has this ETag or Last-Modified `VALIDATOR`")
	flags.StringArrayVar(&f.config.Extras, "extra", nil, "also serve the image archive, OCI layout, Helm chart or folder of those at `PATH`")
	flags.StringArrayVar(&f.config.Programs, "program", nil, "offer nodes the Linux isotool in `FILE`, if this one is for another OS or architecture; may be repeated")
	flags.StringVar(&f.config.CertFile, "tls-cert", "", "serve TLS with the PEM certificate in `FILE`")
	flags.StringVar(&f.config.KeyFile, "tls-key", "", "the certificate's key `FILE`")
	flags.StringVar(&f.config.HtpasswdFile, "htpasswd", "", "require a user and password from this htpasswd `FILE`, except on the health routes")
	flags.DurationVar(&f.config.StallAfter, "stall-after", server.DefaultStallAfter, "show a transfer as stalled once it has not moved for this `DURATION`")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.RunE = f.serve
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command, args []string) error {
	config, err := f.serverConfig(cmd)
	if err != nil {
		return err
	}
	// SIGHUP is caught before the slow part of the start, since by default it ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	config.Sources, config.SourceOptions = args, f.openOptions(cmd)
	listener, err := listen(f.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	repoServer, err := server.NewContext(cmd.Context(), config)
	if err != nil {
		return withServeExitCode(err)
	}
	defer repoServer.Close()
	if err := printBanner(cmd, repoServer, config, listener.Addr()); err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	background.Go(func() { reportStartup(ctx, cmd, repoServer, config) })
	background.Go(func() { runAsService(ctx, repoServer, hangups, config.Logger) })
	return withServeExitCode(repoServer.Serve(ctx, listener))
}

// runAsService tells systemd, if that has started the program, when it is ready and when it stops.
// In between it reloads at each hangup.
func runAsService(ctx context.Context, repoServer *server.Server, hangups <-chan os.Signal, log *slog.Logger) {
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("systemd could not be notified", "error", err)
		}
	}
	notify(daemon.SdNotifyReady)
	for {
		select {
		case <-hangups:
			repoServer.Reload()
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			return
		}
	}
}

// withServeExitCode marks the server's errors that have an exit code other than 1.
func withServeExitCode(err error) error {
	if _, mismatch := errors.AsType[*isotool.MismatchError](err); mismatch {
		return cli.AnswerNo(err)
	}
	if errors.Is(err, server.ErrIfMatchNeedsOneURL) || errors.Is(err, server.ErrSharedChecksum) || errors.Is(err, server.ErrChecksumOfDirectory) {
		return cli.WrongUsage(err)
	}
	return err
}

func (f *serveFlags) openOptions(cmd *cobra.Command) server.OpenOptions {
	return server.OpenOptions{
		SHA512:     func(location string) (string, error) { return f.client.expectedSum(cmd, *f.sum, location) },
		HTTPClient: func(location string) (*http.Client, error) { return f.client.httpClient(cmd, location) },
		IfMatch:    f.ifMatch,
	}
}

func (f *serveFlags) serverConfig(cmd *cobra.Command) (server.Config, error) {
	config := f.config
	config.CacheDir, config.Version, config.Logger = *f.cacheDir, cli.Version(version), cli.NewLogger(cmd)
	config.LazyIndex, config.OriginalLayers = *f.index == "lazy", *f.layers == "original"
	config.OfferExecutable, config.PollInterval = true, server.DefaultPollInterval
	if config.StallAfter < time.Second {
		return config, cli.WrongUsage(errors.New("--stall-after must be 1s or more"))
	}
	if f.externalURL != "" {
		external, err := url.Parse(f.externalURL)
		if err != nil || !isotool.IsURL(f.externalURL) || external.Host == "" {
			return config, cli.WrongUsage(errors.New("--external-url must look like https://host/path"))
		}
		config.ExternalURL = external
	}
	return config, nil
}

func listen(address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, cli.WrongUsage(fmt.Errorf("--listen %s: give HOST:PORT or :PORT", address))
	}
	listener, err := net.Listen("tcp", address)
	switch {
	case err == nil:
		return listener, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use; stop what listens there or choose another port with --listen", address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("this user has no permission to listen on %s; choose a port above 1023 with --listen", address)
	default:
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
}
