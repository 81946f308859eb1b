package serve

import (
	"net/http"
	"path"
	"strings"

	"spate/internal/name"
)

// mediaTypes is fixed, so that every server gives the same answer. Package mime
// would read the host's files.
var mediaTypes = map[string]string{
	".7z":    "application/x-7z-compressed",
	".apk":   "application/vnd.android.package-archive",
	".avif":  "image/avif",
	".bz2":   "application/x-bzip2",
	".css":   "text/css; charset=utf-8",
	".csv":   "text/csv; charset=utf-8",
	".deb":   "application/vnd.debian.binary-package",
	".dmg":   "application/x-apple-diskimage",
	".flac":  "audio/flac",
	".gif":   "image/gif",
	".gz":    "application/gzip",
	".htm":   "text/html; charset=utf-8",
	".html":  "text/html; charset=utf-8",
	".ico":   "image/vnd.microsoft.icon",
	".jar":   "application/java-archive",
	".jpeg":  "image/jpeg",
	".jpg":   "image/jpeg",
	".js":    "text/javascript; charset=utf-8",
	".json":  "application/json",
	".log":   "text/plain; charset=utf-8",
	".m3u8":  "application/vnd.apple.mpegurl",
	".m4a":   "audio/mp4",
	".md":    "text/markdown; charset=utf-8",
	".mjs":   "text/javascript; charset=utf-8",
	".mkv":   "video/x-matroska",
	".mov":   "video/quicktime",
	".mp3":   "audio/mpeg",
	".mp4":   "video/mp4",
	".mpd":   "application/dash+xml",
	".ogg":   "audio/ogg",
	".otf":   "font/otf",
	".pdf":   "application/pdf",
	".png":   "image/png",
	".rar":   "application/vnd.rar",
	".rpm":   "application/x-rpm",
	".svg":   "image/svg+xml",
	".tar":   "application/x-tar",
	".tgz":   "application/gzip",
	".ts":    "video/mp2t",
	".ttf":   "font/ttf",
	".txt":   "text/plain; charset=utf-8",
	".vtt":   "text/vtt; charset=utf-8",
	".wasm":  "application/wasm",
	".wav":   "audio/wav",
	".webm":  "video/webm",
	".webp":  "image/webp",
	".woff":  "font/woff",
	".woff2": "font/woff2",
	".xhtml": "application/xhtml+xml",
	".xml":   "application/xml",
	".xz":    "application/x-xz",
	".yaml":  "application/yaml",
	".yml":   "application/yaml",
	".zip":   "application/zip",
	".zst":   "application/zstd",
}

// setMediaType names the file's type. A type that can carry scripts is put in
// a sandbox, so that an uploaded page cannot act as the download site.
func setMediaType(h http.Header, p name.Path) {
	mediaType, ok := mediaTypes[strings.ToLower(path.Ext(string(p)))]
	if !ok {
		mediaType = "application/octet-stream"
	}
	h["Content-Type"], h["X-Content-Type-Options"] = []string{mediaType}, noSniff
	if strings.HasPrefix(mediaType, "text/html") || strings.HasSuffix(mediaType, "xml") {
		h.Set("Content-Security-Policy", "sandbox allow-downloads")
	}
}
