# Lets an overlay's `images` move NFD's image too, which is in RELATED_IMAGE_NFD.
images:
  - kind: Deployment
    path: spec/template/spec/containers/env/value
