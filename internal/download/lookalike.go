package download

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// checkLookalikes reads again the files whose names differ only in letter case or
// in Unicode form. On most macOS and Windows disks such names are one file, and
// the last to arrive has replaced the others.
func (j *Job) checkLookalikes(ctx context.Context, root *os.Root) error {
	first := make(map[string]*file, len(j.files))
	for i := range j.files {
		f := &j.files[i]
		folded := norm.NFC.String(strings.ToLower(string(f.rel)))
		other := first[folded]
		if other == nil {
			first[folded] = f
			continue
		}
		for _, f := range []*file{other, f} {
			local, err := localize(f.rel)
			if err != nil {
				return err
			}
			if right, err := (target{file: f, dir: root, name: local}).keep(ctx); err != nil {
				return err
			} else if !right {
				return fmt.Errorf("%q and %q are one file on this disk: use a disk that tells letter case apart", other.rel, j.files[i].rel)
			}
		}
	}
	return nil
}
