# usage: awk -v root=SOURCE_DIR -v page=man/NAME.N.md -f assemble.awk man/*.md
# Prints the Markdown of one manual page: its template, with each line "@include docs/FILE" replaced by that file.
# Tables become definition lists, which fit any width, and links name the page that includes their target.

$1 == "@include" {
	name = FILENAME
	sub(/.*\//, "", name)
	sub(/\.md$/, "", name)
	page_of[$2] = "**" substr(name, 1, length(name) - 2) "**(" substr(name, length(name)) ")"
	if (FILENAME == page)
		is_here[$2] = 1
}

END {
	copy(page, 0)
}

function copy(path, included,    line, status, fenced) {
	while ((status = (getline line < path)) > 0) {
		if (line !~ /^\|/)
			columns = 0
		if (line ~ /^ *```/)
			fenced = !fenced
		if (fenced || line ~ /^    /)
			print line
		else if (line ~ /^@include /)
			copy(root "/" substr(line, length("@include ") + 1), 1)
		else if (line ~ /^\|/)
			table_row(resolve_links(line))
		else if (included && line ~ /^#+ /)
			heading(line)
		else
			print resolve_links(line)
	}
	if (status < 0) {
		print "assemble.awk: cannot read " path > "/dev/stderr"
		exit 1
	}
	close(path)
}

# The template stands in for the file's title, and the rest move up a level.
function heading(line) {
	if (line ~ /^## /)
		print toupper(substr(line, 2))
	else if (line !~ /^# /)
		print substr(line, 2)
}

function resolve_links(line,    done, link) {
	while (match(line, /\[(`[^`]*`|[^][`])+\]\([^)]*\)/)) {
		done = done substr(line, 1, RSTART - 1)
		link = substr(line, RSTART, RLENGTH)
		line = substr(line, RSTART + RLENGTH)
		match(link, /\]\([^)]*\)$/)
		done = done reference(substr(link, 2, RSTART - 2), substr(link, RSTART + 2, RLENGTH - 3))
	}
	return done line
}

function reference(text, target,    path, name) {
	if (target ~ /^https?:/)
		return text " (" target ")"
	sub(/#.*/, "", target)
	path = "docs/" target
	sub(/^docs\/\.\.\//, "", path)
	if (target == "" || path in is_here)
		return text
	name = path in page_of ? page_of[path] : "*" path "*"
	return text == target || text == path ? name : text " (" name ")"
}

function split_cells(line, cells,    count, i) {
	gsub(/\\\|/, SUBSEP, line)
	sub(/^\| */, "", line)
	sub(/ *\| *$/, "", line)
	count = split(line, cells, / *\| */)
	for (i = 1; i <= count; i++)
		gsub(SUBSEP, "|", cells[i])
	return count
}

# The first column is the term, and an empty one repeats it. Of several others, each has its title as a label,
# but for a last one that is a sentence.
function table_row(line,    cells, i, labelled, sentence) {
	if (!columns) {
		columns = split_cells(line, titles)
		if (titles[1] != "")
			print "*" titles[1] (columns == 2 ? "* / *" titles[2] : "") "*:\n"
		return
	}
	if (line ~ /^[-|: ]+$/)
		return
	split_cells(line, cells)
	if (cells[1] != "")
		term = cells[1]
	for (i = 2; i <= columns; i++)
		if (i == columns && (columns == 2 || cells[i] ~ /\.$/))
			sentence = cells[i]
		else if (cells[i] != "")
			labelled = labelled (labelled == "" ? "" : "  \n  ") "*" titles[i] "*: " cells[i]
	print term "\n: " labelled (labelled != "" && sentence != "" ? "  \n  " : "") sentence "\n"
}
