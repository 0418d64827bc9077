"""The offline HTML pages. Python chooses what to show and bounds how much; the templates lay it out.

The pictures are inline SVG and tables from templates/pictures.html, because no plotting library fits the budget of
0.4 s and 500 KB for some 30 pictures: matplotlib takes 0.4 s to import and 0.06 s a picture, pygal writes 17 KB
a picture, and the libraries that draw in the browser show nothing without JavaScript.
"""
