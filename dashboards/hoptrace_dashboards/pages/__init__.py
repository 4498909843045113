"""The pages, and the parts that they share.

A page is a function `view(context)` that returns a `View`. It is listed in `router.PAGES`.
"""
