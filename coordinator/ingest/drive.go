package ingest

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/client"
	"spate/internal/name"
	"spate/proto/pb"
)

// drive shows what is live as files and directories. A tree release is a
// directory, and so is any folder above a release.
type drive struct {
	*user
	folders *folders
}

type entry struct {
	path     name.Path
	dir      bool
	size     int64
	modified time.Time
}

// entryOf is what a listed name shows as at path, which is that name or above it.
func entryOf(e *pb.ListEntry, path name.Path) entry {
	if e.Tree || name.Path(e.Name) != path {
		return entry{path: path, dir: true, modified: e.Modified.AsTime()}
	}
	return entry{path: path, size: e.Size, modified: e.Modified.AsTime()}
}

func missing(err error) bool { return status.Code(err) == codes.NotFound }

// published finds path in the catalog. The root is not looked for.
func (d drive) published(ctx context.Context, path name.Path) (entry, error) {
	if !path.Within(d.prefix) && !d.prefix.Within(path) { // The cluster does not guard the folders.
		return entry{}, status.Errorf(codes.PermissionDenied, "this token is limited to %s/, and %q is outside that", d.prefix, path)
	}
	for _, prefix := range []string{string(path), string(path) + "/"} {
		page, err := d.Publisher.List(ctx, &pb.ListRequest{Prefix: prefix, Limit: 1})
		if err != nil {
			return entry{}, err
		}
		if path == "" || len(page.Entries) == 0 {
			break
		}
		if e := page.Entries[0]; name.Path(e.Name).Within(path) && (e.Live || name.Path(e.Name) != path) {
			return entryOf(e, path), nil
		}
	}
	return entry{}, status.Errorf(codes.NotFound, "there is no file or directory %q", path)
}

// stat also finds the directories that hold nothing yet: those that were made,
// and those on the way to the token's prefix.
func (d drive) stat(ctx context.Context, path name.Path) (entry, error) {
	e, err := d.published(ctx, path)
	if missing(err) && (d.prefix.Within(path) || len(d.folders.within(path)) > 0) {
		return entry{path: path, dir: true, modified: time.Now()}, nil
	}
	return e, err
}

// list yields what is directly in dir, a page at a time.
func (d drive) list(ctx context.Context, dir name.Path) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		seen := map[name.Path]bool{} // directories
		show := func(e entry) bool {
			if e.dir && seen[e.path] {
				return true
			} else if e.dir {
				seen[e.path] = true
			}
			return yield(e, nil)
		}
		empty := d.emptyIn(dir)
		for request := (&pb.ListRequest{Prefix: string(dir) + "/"}); ; {
			page, err := d.Publisher.List(ctx, request)
			if err != nil {
				yield(entry{}, err)
				return
			}
			for _, e := range page.Entries {
				if child, ok := childOf(dir, name.Path(e.Name)); ok && (e.Live || string(child) != e.Name) {
					if delete(empty, child); !show(entryOf(e, child)) {
						return
					}
				}
			}
			if request.After = page.Next; page.Next == "" {
				break
			}
			if child, _ := childOf(dir, name.Path(page.Next)); string(child) != page.Next {
				request.After = max(page.Next, string(child)+"/"+string(unicode.MaxRune)) // past the rest of that directory
			}
		}
		for _, path := range slices.Sorted(maps.Keys(empty)) {
			if !show(entry{path: path, dir: true, modified: time.Now()}) {
				return
			}
		}
	}
}

// emptyIn is the directories in dir that exist even with nothing in them.
func (d drive) emptyIn(dir name.Path) map[name.Path]bool {
	children := map[name.Path]bool{}
	for _, path := range append(d.folders.within(dir), d.prefix) {
		if child, ok := childOf(dir, path); ok && path.Within(d.prefix) {
			children[child] = true
		}
	}
	return children
}

// childOf is the step from dir towards path, if path is under dir.
func childOf(dir, path name.Path) (name.Path, bool) {
	rel, _ := path.Rel(dir)
	first, _, _ := strings.Cut(string(rel), "/")
	return dir.Join(name.Path(first)), first != ""
}

// vacant fails if something is at path, or a file is above it.
func (d drive) vacant(ctx context.Context, path name.Path) error {
	for at := range path.Lineage() {
		switch e, err := d.stat(ctx, at); {
		case missing(err):
		case err != nil:
			return err
		case at == path || !e.dir:
			return refuse("%q exists already", at)
		default:
			return nil
		}
	}
	if path == "" {
		return refuse("the root exists already")
	}
	return nil
}

func (d drive) mkdir(ctx context.Context, path name.Path) error {
	err := d.vacant(ctx, path)
	if err == nil {
		d.folders.add(path)
	}
	return err
}

func (d drive) rmdir(ctx context.Context, path name.Path) error {
	switch e, err := d.stat(ctx, path); {
	case err != nil:
		return err
	case !e.dir:
		return refuse("%q is a file", path)
	}
	for _, err := range d.list(ctx, path) {
		return cmp.Or(err, refuse("%q is not empty", path))
	}
	d.folders.remove(path)
	d.folders.add(path.Dir())
	return nil
}

// file is stat for a path that must be a file.
func (d drive) file(ctx context.Context, path name.Path) (entry, error) {
	e, err := d.stat(ctx, path)
	if err == nil && e.dir {
		err = refuse("%q is a directory", path)
	}
	return e, err
}

func (d drive) delete(ctx context.Context, path name.Path) error {
	if _, err := d.file(ctx, path); err != nil {
		return err
	}
	return d.move(ctx, path, "")
}

func (d drive) rename(ctx context.Context, from, to name.Path) error {
	e, err := d.stat(ctx, from)
	switch {
	case err != nil || from == to:
		return err
	case to == "" || to.Within(from):
		return refuse("%q cannot become %q", "/"+from, "/"+to)
	case !e.dir:
		return d.move(ctx, from, to)
	}
	if err := d.vacant(ctx, to); err != nil {
		return err
	}
	if _, err = d.published(ctx, from); err == nil {
		if err = d.move(ctx, from, to); missing(err) {
			return refuse("%q holds separate releases; rename them one by one", from)
		}
	}
	if err != nil && !missing(err) {
		return err
	}
	for _, path := range d.folders.within(from) {
		rel, _ := path.Rel(from)
		d.folders.remove(path)
		d.folders.add(to.Join(rel))
	}
	return nil
}

// move keeps from's directory, which clients expect to outlive its last file.
func (d drive) move(ctx context.Context, from, to name.Path) error {
	_, err := d.Publisher.Move(ctx, &pb.MoveRequest{From: string(from), To: string(to), StandIn: to != "" && standsFor(from) == to})
	if err == nil {
		d.folders.add(from.Dir())
	}
	return err
}

// store publishes a file. Under a temporary name it reuses the bytes of the
// release that it stands for, and is private if that is.
func (d drive) store(ctx context.Context, path name.Path, open func(context.Context) (body, error)) (*client.Receipt, error) {
	if e, err := d.published(ctx, path); err == nil && e.dir || path == "" {
		return nil, refuse("%q is a directory", "/"+path)
	}
	o := client.PutOptions{Name: path}
	if final := standsFor(path); final != "" && final.Within(d.prefix) {
		found, err := d.Publisher.Versions(ctx, &pb.VersionsRequest{Name: string(final)})
		if err == nil {
			o.Base = final
		} else if !missing(err) {
			return nil, err
		}
		if found.GetRelease().GetPrivate() {
			o.Privacy = pb.Privacy_PRIVACY_PRIVATE
		}
	}
	return d.publish(ctx, o, -1, open)
}
