package cli

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// ByteSize is a flag's value such as 500MiB, 2G or 1048576.
type ByteSize int64

func (s *ByteSize) String() string { return fmt.Sprint(int64(*s)) }

// Type implements pflag.Value.
func (s *ByteSize) Type() string { return "size" }

// Set implements pflag.Value.
func (s *ByteSize) Set(value string) error {
	size, err := humanize.ParseBytes(strings.TrimSuffix(value, "/s"))
	// The library would read the decimal comma in 1,5G as 15G.
	if err != nil || size > math.MaxInt64/4 || strings.Contains(value, ",") {
		return errors.New("give a size such as 500MiB or 1.5G")
	}
	*s = ByteSize(size)
	return nil
}
