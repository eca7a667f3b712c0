package testkit

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// Build compiles a main package of the checkout, such as "cmd/isotool", into dir and returns
// the program's path. The program is static, so it also runs in a container.
func Build(dir, mainPackage string, buildFlags ...string) (string, error) {
	program := filepath.Join(dir, filepath.Base(mainPackage))
	args := slices.Concat([]string{"build", "-ldflags", "-s -w", "-o", program}, buildFlags, []string{"./" + mainPackage})
	build := exec.Command("go", args...)
	build.Dir, build.Env = Path(), append(os.Environ(), "CGO_ENABLED=0")
	_, err := Output(build)
	return program, err
}

// Output runs cmd and returns its standard output. An error quotes both output streams.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%.4000s\n%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), err
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// PeakMemory returns the peak resident size of a Linux process in bytes, or 0 if the process
// has ended.
func PeakMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kib, _ := strconv.ParseInt(string(match[1]), 10, 64) // The pattern matches only digits.
	return kib << 10
}
