# Copy to .github/workflows/ of the repository that holds your root modules, which must keep their
# state in a backend, and copy check.sh too. A failed run is the alert.
name: Drift

on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  prod:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: hashicorp/setup-terraform@v3
        with:
          # The wrapper hides the exit code 2.
          terraform_wrapper: false
      - name: Install the provider
        env:
          ZIP: ${{ vars.REDISKUBE_ZIP_URL }} # a release's zip for linux_amd64
        working-directory: ${{ runner.temp }}
        run: |
          curl --fail --location --output provider.zip "$ZIP"
          unzip provider.zip
          mv terraform-provider-rediskube_v* provider
          ./provider install
      - name: Check
        env:
          KUBE_HOST: ${{ vars.KUBE_HOST }}
          KUBE_CLUSTER_CA_CERT_DATA: ${{ vars.KUBE_CA }}
          KUBE_TOKEN: ${{ secrets.DRIFT_TOKEN }} # of the account rediskube/drift
        run: drift-check/check.sh prod
