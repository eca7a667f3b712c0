package testkit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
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

// FreeAddress returns a loopback address on which nothing listens, and which stays free until the
// test uses it. The port lies below those that the kernel hands out by itself, and the test holds
// the UDP port of the same number, so that no test in another process picks it.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 14000+rand.IntN(10000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatal("found no free port on 127.0.0.1")
	return ""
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
