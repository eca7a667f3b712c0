package programs

import (
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	isotoolPackage = "github.com/harvester-upgrade-repo/upgrade-repo/cmd/isotool"
	nodeOS         = "linux"
	// runningExecutable leads to the file that this process runs, even after that file has been
	// replaced or deleted. The name from os.Executable would lead to the replacement.
	runningExecutable = "/proc/self/exe"
	buildAdvice       = "unpack the release archive upgrade-repo-linux-ARCH.tar.gz and give its isotool, or build one with GOOS=linux CGO_ENABLED=0"
)

// linkedVersion finds the version in the linker's flags, where the Makefile puts it.
var linkedVersion = regexp.MustCompile(`-X[= ]['"]?main\.version=([^\s'"]+)`)

// program is an executable that stays open, so that a new file under its name changes nothing.
type program struct {
	file   *os.File
	opened fs.FileInfo

	architecture, version string
	dynamic               bool

	hashing sync.Mutex
	digest  digest.Digest
}

// openGiven opens a file that must be a Linux build of isotool.
func openGiven(path string) (*program, error) {
	// Opening a named pipe would block, so the kind of file is checked first.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; %s", path, buildAdvice)
	}
	return open(path, (*program).readBuild)
}

// openRunning opens the executable of this process.
func openRunning(version string) (*program, error) {
	return open(runningExecutable, func(p *program) error {
		p.architecture, p.version = runtime.GOARCH, version
		return nil
	})
}

func open(path string, identify func(*program) error) (*program, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p := &program{file: file}
	if p.opened, err = file.Stat(); err == nil {
		err = identify(p)
	}
	if err == nil {
		err = p.readLinkage()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return p, nil
}

func (p *program) readBuild() error {
	build, err := buildinfo.Read(p.file)
	if err != nil {
		return fmt.Errorf("%s is not isotool, or is cut short (%w); %s", p.file.Name(), err, buildAdvice)
	}
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	switch {
	case build.Path != isotoolPackage:
		return fmt.Errorf("%s is not isotool but %s; %s", p.file.Name(), build.Path, buildAdvice)
	case settings["GOOS"] != nodeOS:
		return fmt.Errorf("%s is built for %s, and nodes run Linux; %s", p.file.Name(), settings["GOOS"], buildAdvice)
	}
	p.architecture = settings["GOARCH"]
	// A build with -trimpath does not record the linker's flags, but does record its Git tag.
	if linked := linkedVersion.FindStringSubmatch(settings["-ldflags"]); linked != nil {
		p.version = linked[1]
	} else if build.Main.Version != "(devel)" {
		p.version = build.Main.Version
	}
	return nil
}

func (p *program) readLinkage() error {
	executable, err := elf.NewFile(p.file)
	if err != nil {
		return fmt.Errorf("%s is damaged (%w); copy it again", p.file.Name(), err)
	}
	for _, segment := range executable.Progs {
		if segment.Off+segment.Filesz > uint64(p.opened.Size()) {
			return fmt.Errorf("%s is cut short; copy it again", p.file.Name())
		}
	}
	p.dynamic = slices.ContainsFunc(executable.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
	return nil
}

func (p *program) name() string { return "isotool-" + nodeOS + "-" + p.architecture }

func (p *program) content() *io.SectionReader { return io.NewSectionReader(p.file, 0, p.opened.Size()) }

// describe hashes the file at the first call that succeeds. It fails once the file has been
// written to, since the digest and the architecture would then be those of other bytes.
func (p *program) describe() (api.Program, error) {
	p.hashing.Lock()
	defer p.hashing.Unlock()
	var err error
	if p.digest == "" {
		if p.digest, err = digest.FromReader(p.content()); err != nil {
			return api.Program{}, err
		}
	}
	now, err := p.file.Stat()
	if err != nil {
		return api.Program{}, err
	}
	if now.Size() != p.opened.Size() || !now.ModTime().Equal(p.opened.ModTime()) {
		return api.Program{}, fmt.Errorf("%s has been overwritten since the server started; restart the server to offer it", p.file.Name())
	}
	return api.Program{
		OS: nodeOS, Architecture: p.architecture, Version: p.version,
		Path: Prefix + p.name(), Size: p.opened.Size(), Digest: p.digest, Dynamic: p.dynamic,
	}, nil
}
