package cloud

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	transfer "github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const allUsers = "http://acs.amazonaws.com/groups/global/AllUsers"

// awsLoginTimeout leaves a credential_process the minute that the SDK gives it, since it may ask
// a person. The SDK has much shorter limits of its own for the metadata server.
const awsLoginTimeout = 70 * time.Second

type s3Provider struct {
	client *s3.Client
	name   string
}

// openS3 has gocloud.dev read the URL's options, and then gives its client Slipway's time-outs in place of the SDK's retries.
func (d *Drivers) openS3(ctx context.Context, at config.BucketURL) (*connection, error) {
	opener := &s3blob.URLOpener{}
	configured, err := opener.OpenBucketURL(ctx, &url.URL{Scheme: at.Scheme, Host: at.Name, RawQuery: at.Options.Encode()})
	if err != nil {
		return nil, err
	}
	defer configured.Close()
	var client *s3.Client
	configured.As(&client)
	options, c := client.Options(), &connection{url: at}
	if options.Region == "" && !at.Options.Has("endpoint") && options.BaseEndpoint == nil {
		return nil, errors.New("it has no region, such as ?region=eu-west-1, and AWS_REGION is not set")
	} else if options.Region == "" {
		options.Region = "us-east-1" // which servers without regions expect
	}
	if d.AWS != nil && options.Credentials != nil {
		options.Credentials = d.AWS
	}
	if provider := options.Credentials; provider == nil {
		c.anonymous = errors.New("the URL says anonymous")
	} else if _, c.anonymous = logIn(ctx, d, awsLoginTimeout, func() (aws.Credentials, error) { return provider.Retrieve(ctx) }); c.anonymous != nil {
		options.Credentials = nil
	}
	web := d.HTTP
	if web.Base == nil {
		web.Base = sdkTransport{options.HTTPClient} // which knows AWS_CA_BUNDLE
	}
	options.HTTPClient = &http.Client{Transport: httpx.New(web), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	options.Retryer, options.RetryMaxAttempts, options.Logger = aws.NopRetryer{}, 0, logging.Nop{}
	client = s3.New(options)
	c.provider = s3Provider{client, at.Name}
	c.blob, err = s3blob.OpenBucket(ctx, client, at.Name, &opener.Options)
	return c, err
}

type sdkTransport struct{ s3.HTTPClient }

func (t sdkTransport) RoundTrip(r *http.Request) (*http.Response, error) { return t.Do(r) }

func (s3Provider) version(reader *blob.Reader) string {
	var reply s3.GetObjectOutput
	reader.As(&reply)
	return aws.ToString(reply.ETag)
}

func (s3Provider) writeOptions(version string, public bool) (*blob.WriterOptions, error) {
	return &blob.WriterOptions{BeforeWrite: func(as func(any) bool) error {
		var upload *transfermanager.UploadObjectInput
		if !as(&upload) {
			return errors.New("the S3 driver takes no conditions")
		}
		if version != "" {
			upload.IfMatch = &version
		}
		if public {
			upload.ACL = transfer.ObjectCannedACLPublicRead
		}
		return nil
	}}, nil
}

func (p s3Provider) remove(ctx context.Context, key, version string) error {
	_, err := p.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &p.name, Key: &key, IfMatch: &version})
	return err
}

func (p s3Provider) hasPublicACL(ctx context.Context, key string) (bool, error) {
	acl, err := p.client.GetObjectAcl(ctx, &s3.GetObjectAclInput{Bucket: &p.name, Key: &key})
	return err == nil && slices.ContainsFunc(acl.Grants, func(grant types.Grant) bool {
		return grant.Grantee != nil && aws.ToString(grant.Grantee.URI) == allUsers && grant.Permission == types.PermissionRead
	}), err
}

func (s3Provider) answer(err error) (a answer) {
	if reply := new(*smithyhttp.ResponseError); errors.As(err, reply) && (*reply).Response != nil && (*reply).Response.Response != nil {
		a.status = (*reply).HTTPStatusCode()
	}
	if said, ok := errors.AsType[smithy.APIError](err); ok {
		a.noBucket, a.message = said.ErrorCode() == "NoSuchBucket", said.ErrorMessage()
		if said.ErrorCode() == "RequestTimeout" { // which S3 sends with 400
			a.status = http.StatusRequestTimeout
		}
	}
	return a
}

func (s3Provider) impossibleVersion() string { return `"00000000000000000000000000000000"` }

func (s3Provider) rights() string {
	return "s3:ListBucket, s3:GetObject and s3:PutObject there, and for the pages s3:DeleteObject"
}
