package cloud

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const googleLoginTimeout = 15 * time.Second

type gcsProvider struct{ bucket *storage.BucketHandle }

// openGCS finds the credentials itself: without any, gocloud.dev's own opener prints to standard output.
func (d *Drivers) openGCS(ctx context.Context, at config.BucketURL) (*connection, error) {
	if at.Options.Has("grpc") || at.Options.Has("zonal") {
		return nil, errors.New("the options grpc and zonal are not supported")
	}
	c := &connection{url: at}
	opener := &gcsblob.URLOpener{Client: gcp.NewAnonymousHTTPClient(httpx.New(d.HTTP))}
	// Tokens are renewed with this context, and through this client, which has time-outs.
	lasting := context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Transport: httpx.New(d.HTTP)})
	var tokens oauth2.TokenSource
	tokens, c.anonymous = logIn(ctx, d, googleLoginTimeout, func() (oauth2.TokenSource, error) { return d.googleTokens(lasting, at.Options) })
	if c.anonymous == nil {
		opener.Client.Transport = &oauth2.Transport{Base: opener.Client.Transport, Source: tokens}
	}
	// The client above logs in. Without this option the SDK searches again, and asks the metadata server.
	opener.Options.ClientOptions = []option.ClientOption{option.WithoutAuthentication()}
	if domain := at.Options.Get("universe_domain"); domain != "" {
		opener.Options.ClientOptions = append(opener.Options.ClientOptions, option.WithUniverseDomain(domain))
	}
	options := maps.Clone(at.Options)
	if saysAnonymous(options) { // for which the driver would take a client of its own, with no time-outs
		options.Del("anonymous")
	}
	var err error
	if c.blob, err = opener.OpenBucketURL(lasting, &url.URL{Scheme: at.Scheme, Host: at.Name, RawQuery: options.Encode()}); err != nil {
		return nil, err
	}
	var client *storage.Client
	c.blob.As(&client)
	client.SetRetry(storage.WithPolicy(storage.RetryNever))
	c.provider = gcsProvider{client.Bucket(at.Name)}
	return c, nil
}

func saysAnonymous(options url.Values) bool {
	anonymous, _ := strconv.ParseBool(options.Get("anonymous")) // the driver reports a bad value
	return anonymous
}

func (d *Drivers) googleTokens(ctx context.Context, options url.Values) (oauth2.TokenSource, error) {
	tokens := d.Google
	if saysAnonymous(options) {
		return nil, errors.New("the URL says anonymous")
	} else if os.Getenv("STORAGE_EMULATOR_HOST") != "" {
		return nil, errors.New("STORAGE_EMULATOR_HOST is set")
	} else if tokens == nil {
		found, err := gcp.DefaultCredentialsWithParams(ctx, google.CredentialsParams{UniverseDomain: options.Get("universe_domain")})
		if err != nil {
			return nil, err
		}
		tokens = found.TokenSource
	}
	_, err := tokens.Token()
	return tokens, err
}

func (gcsProvider) version(reader *blob.Reader) string {
	var reply *storage.Reader
	if !reader.As(&reply) || reply.Attrs.Generation == 0 {
		return ""
	}
	return strconv.FormatInt(reply.Attrs.Generation, 10)
}

func (gcsProvider) writeOptions(version string, public bool) (options *blob.WriterOptions, err error) {
	var generation int64
	if version != "" {
		generation, err = strconv.ParseInt(version, 10, 64)
	}
	// With no buffer the upload is one request, which the SDK cannot repeat.
	return &blob.WriterOptions{BufferSize: -1, BeforeWrite: func(as func(any) bool) error {
		var object **storage.ObjectHandle
		if !as(&object) {
			return errors.New("the Cloud Storage driver takes no conditions")
		}
		if generation != 0 {
			*object = (*object).If(storage.Conditions{GenerationMatch: generation})
		}
		if writer := new(*storage.Writer); public && as(writer) {
			(*writer).PredefinedACL = "publicRead"
		}
		return nil
	}}, err
}

func (p gcsProvider) remove(ctx context.Context, key, version string) error {
	generation, err := strconv.ParseInt(version, 10, 64)
	if err != nil {
		return err
	}
	return p.bucket.Object(key).If(storage.Conditions{GenerationMatch: generation}).Delete(ctx)
}

func (p gcsProvider) hasPublicACL(ctx context.Context, key string) (bool, error) {
	rules, err := p.bucket.Object(key).ACL().List(ctx)
	return slices.ContainsFunc(rules, func(rule storage.ACLRule) bool { return rule.Entity == storage.AllUsers }), err
}

func (gcsProvider) answer(err error) (a answer) {
	if said, ok := errors.AsType[*googleapi.Error](err); ok {
		a.status, a.message = said.Code, said.Message
	} else if errors.Is(err, storage.ErrObjectNotExist) {
		a.status = http.StatusNotFound
	}
	a.noBucket = errors.Is(err, storage.ErrBucketNotExist)
	return a
}

func (gcsProvider) impossibleVersion() string { return "1" }

func (gcsProvider) rights() string {
	return "storage.objects.list, get, create and delete there, as the role Storage Object User has"
}
